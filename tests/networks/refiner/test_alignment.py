import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from chainsdask.networks.refiner.alignment import fit_template

# From the side, facing right: nose, left and right eye, back, tail base and foot.
RAT = np.array([[50.0, 0], [40, -8], [40, -8], [-5, -25], [-50, -5], [-20, 25]])
MIRROR = (0, 2, 1, 3, 4, 5)


def moved(pose, degrees, zoom, shift):
    turned = (pose @ (1, 1j)) * zoom * np.exp(1j * np.radians(degrees)) + shift
    return np.column_stack([turned.real, turned.imag])


def labelled(rng, count=30):
    return RAT + rng.normal(0, 2, (count, *RAT.shape)) + rng.uniform(0, 500, (count, 1, 2))


def in_crop(template, pose, rough=None):
    alignment = template.fit(pose if rough is None else rough, np.ones(len(pose)))
    points = template.view(alignment).from_image(pose)
    return points[list(template.flip_order)] if alignment.flipped else points


TURNING = fit_template(labelled(np.random.default_rng(0)), True, None, 10).for_network(1.2, 128 * 128)


@given(st.floats(-180, 180), st.floats(0.4, 2.5), st.integers(0, 5), st.floats(0, 6.28))
def test_a_crop_shows_the_same_at_any_heading_and_size_despite_a_stray_part(degrees, zoom, stray, way):
    pose = moved(RAT, degrees, zoom, 700 + 300j)
    rough = pose.copy()
    rough[stray] += 600 * zoom * np.array([np.cos(way), np.sin(way)])
    np.testing.assert_allclose(in_crop(TURNING, pose), in_crop(TURNING, RAT), atol=0.5)
    np.testing.assert_allclose(in_crop(TURNING, pose, rough), in_crop(TURNING, RAT), atol=0.08 * TURNING.zoom)


@pytest.mark.parametrize("mirror", [MIRROR, None])
def test_a_side_view_that_faces_the_other_way_is_flipped_and_not_turned_over(rng, mirror):
    poses = labelled(rng)
    poses[::2] *= (-1, 1)
    template = fit_template(poses, False, mirror, 10).for_network(1.2, 128 * 128)
    right, left = in_crop(template, RAT), in_crop(template, RAT * (-1, 1))
    np.testing.assert_allclose(left, right, atol=0.5)
    assert right[5, 1] > right[3, 1]
    assert ((right > 0) & (right < template.size)).all()
    assert np.ptp(right[:, 0]) > 0.6 * template.size[0]


def test_one_part_has_a_crop_around_it(rng):
    template = fit_template(rng.uniform(0, 300, (20, 1, 2)), False, None, 40).for_network(1.2, 128 * 128)
    view = template.view(template.fit(np.array([[90.0, 30]]), np.ones(1)))
    np.testing.assert_allclose(view.from_image(np.array([90.0, 30])), (np.array(view.size) - 1) / 2, atol=0.5)
    assert view.size[0] / view.zoom == pytest.approx(40, abs=1)


@pytest.mark.parametrize("facing", [1, -1])
def test_a_labelled_pose_and_its_mirror_image_lie_alike_in_their_crops(rng, facing):
    template = fit_template(labelled(rng), False, MIRROR, 10)
    pose = RAT * (facing, 1) + 300
    crops = [template.around(pose, side) for side in (None, MIRROR)]
    plain, mirrored = (view.from_image(pose[order]) for view, order in crops)
    np.testing.assert_allclose(plain, mirrored, atol=0.5)
    np.testing.assert_allclose(template.fit(pose, np.ones(6)).centre, (300, 300), atol=3)
