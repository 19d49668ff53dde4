import numpy as np

from chainsdask.features.views import view_of
from chainsdask.networks.refiner.alignment import Alignment, fit_template
from chainsdask.networks.refiner.blending import Blend, alone
from chainsdask.networks.refiner.sighting import PEAK_RADIUS, Crowd, Sighting
from chainsdask.networks.unet.architecture import cell_centres


def test_a_part_is_the_mean_of_its_map_near_the_peak(rng):
    template = fit_template(rng.uniform(0, 100, (9, 20, 2)), False, None, 10).for_network(1, 64 * 64)
    alignment = Alignment(70 + 20j, 200 + 100j, False)
    maps = rng.random((20, 12, 16), np.float32) ** 8
    sighting = Sighting.of(template, alignment, maps, np.zeros(20))
    cells = np.stack(np.meshgrid(cell_centres(16), cell_centres(12)), -1)
    view = template.view(alignment)
    for one, point, share in zip(maps, sighting.points, sighting.shares):
        is_near = np.linalg.norm(cells - cells.reshape(-1, 2)[one.argmax()], axis=-1) <= PEAK_RADIUS
        np.testing.assert_allclose(share, one[is_near].sum(), rtol=1e-5)
        np.testing.assert_allclose(view.from_image(point), np.average(cells[is_near], 0, one[is_near]), atol=1e-3)
    assert not sighting.shares_at(np.full((20, 2), np.nan)).any()


def test_a_cell_is_discounted_by_the_odds_that_it_is_the_nearest_neighbour_s(rng):
    crowd = Crowd(rng.uniform(0, 64, (4, 2)), rng.uniform(-100, 164, (3, 4, 2)))
    maps = np.ones((4, 12, 16), np.float32)
    crowd.discount(maps, view_of((48, 64), 1), 12.0)
    cells = np.stack(np.meshgrid(cell_centres(16), cell_centres(12)), -1)
    own, others = (((cells - points[..., None, None, :]) ** 2).sum(-1) for points in crowd)
    np.testing.assert_allclose(maps, 1 / (1 + np.exp((own - others.min(0)) / 288).clip(max=22_000)), rtol=1e-4)


def sighting_of(maps, rng):
    template = fit_template(rng.uniform(0, 100, (9, len(maps), 2)), False, None, 10).for_network(1, 64 * 64)
    return Sighting.of(template, Alignment(70 + 20j, 200 + 100j, False), maps, np.full(len(maps), 5.0))


def test_a_map_pulls_toward_its_weighted_mean(rng):
    sighting = sighting_of(rng.random((5, 12, 16), np.float32) ** 8, rng)
    cells = np.stack(np.meshgrid(cell_centres(16), cell_centres(12)), -1)
    starts = rng.uniform(0, 48, (5, 2))
    for one, start, total, place in zip(sighting.maps, starts, *sighting.pull_on(sighting.view.to_image(starts))):
        weights = one / (1 + ((cells - start) ** 2).sum(-1) / 144) ** 2
        np.testing.assert_allclose(total, weights.sum(), rtol=1e-5)
        np.testing.assert_allclose(sighting.view.from_image(place), np.average(cells, (0, 1), weights), atol=1e-3)


def test_a_vague_part_is_drawn_along_its_ridge_and_a_far_rival_is_ignored(rng):
    maps = np.full((2, 24, 24), 1e-20, np.float32)
    maps[0, 5, 4:11] = [0.16, *[0.14] * 6]
    maps[1, 5, 4], maps[1, 22, 22] = 0.6, 0.4
    sighting = sighting_of(maps, rng)
    peaks, answers = (sighting.view.from_image(one.points) for one in (sighting, alone([sighting], Blend())))
    assert peaks[0, 0] + 3 < answers[0, 0] < cell_centres(24)[7]
    np.testing.assert_allclose(answers[1], peaks[1], atol=0.1)
