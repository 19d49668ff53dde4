"""Corrections on arrays, against the same done frame by frame."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from chainsdask.core.records import Results, no_guess, point_rows
from chainsdask.linking.corrections import Correction, RowLayout, corrected, corrected_instance
from tests.known_runs import PARTS, box_frames, pose_frames, walking_poses

FRAMES, INDIVIDUALS = 12, 4


@st.composite
def corrections(draw):
    action = draw(st.sampled_from(["swap", "merge", "delete"]))
    instances = draw(st.permutations(range(INDIVIDUALS)))[: 1 if action == "delete" else 2]
    start = draw(st.integers(0, 2 * FRAMES))
    return Correction(action, tuple(instances), start, draw(st.none() | st.integers(start + 1, 3 * FRAMES)))


def results_of(frames):
    """Of every second frame of a video."""
    numbers = 2 * np.arange(len(frames))
    offsets = np.cumsum([0, *map(len, frames)])
    return Results(numbers, numbers / 25, np.zeros((len(frames), 2), int), offsets, np.concatenate(frames), [])


def plainly_corrected(number, rows, log):
    """Each individual's rows in one frame."""
    found = {int(instance): rows[rows["instance"] == instance] for instance in rows["instance"][np.isfinite(rows["x"])]}
    for correction in log:
        if number < correction.start or (correction.stop is not None and number >= correction.stop):
            continue
        taken = [found.pop(instance, None) for instance in correction.instances]
        if correction.action == "swap":
            found |= {new: one for new, one in zip(correction.instances, taken[::-1]) if one is not None}
        elif correction.action == "merge" and (present := [one for one in taken if one is not None]):
            found[correction.instances[0]] = max(present, key=lambda one: one["score"].mean())
    return found


@given(st.lists(corrections(), max_size=5), st.integers(0, 1000), st.booleans())
def test_corrections_are_as_if_made_frame_by_frame(log, seed, of_parts):
    rng = np.random.default_rng(seed)
    is_absent = rng.random((FRAMES, INDIVIDUALS)) < 0.6
    values = rng.uniform(1, 100, (FRAMES, INDIVIDUALS, len(PARTS), 2) if of_parts else (FRAMES, INDIVIDUALS, 4))
    values[is_absent] = np.nan
    frames = pose_frames(values, rng.random(values.shape[:3])) if of_parts else box_frames(values)
    stored = results_of(frames)
    before = stored.rows.tobytes()
    for frame, rows in zip(corrected(stored, log, RowLayout(len(PARTS) if of_parts else 0)), frames, strict=True):
        expected = plainly_corrected(frame.number, rows, log)
        if not expected:
            assert frame.rows.tobytes() == (no_guess(len(PARTS)).tobytes() if of_parts else b"")
            continue
        assert frame.rows["instance"].tolist() == [one for one in sorted(expected) for _ in expected[one]]
        assert frame.rows["x"].tolist() == [x for one in sorted(expected) for x in expected[one]["x"]]
        for instance, own in expected.items():
            assert corrected_instance(int(own["instance"][0]), frame.number, log) == instance
    assert stored.rows.tobytes() == before


def test_each_individual_that_was_asked_for_keeps_its_rows():
    poses = walking_poses(4, 3)
    poses[1, 1] = np.nan
    stored = results_of(
        [np.concatenate([point_rows(i, pose, pose[:, 0] > 0, 4) for i, pose in enumerate(frame)]) for frame in poses]
    )
    log = [Correction("swap", (0, 1), 2, 3), Correction("delete", (2,), 4), Correction("merge", (0, 1), 6)]
    rows = corrected(stored, log, RowLayout(len(PARTS), 3)).rows.reshape(4, 3, len(PARTS))
    assert (rows["instance"] == np.arange(3)[:, None]).all()
    np.testing.assert_array_equal(
        rows["y"][..., 0], [[30, 90, 150], [np.nan, 30, 150], [30, 90, np.nan], [30, np.nan, np.nan]]
    )


def test_a_deleted_instance_has_no_identity():
    log = [Correction("swap", (0, 1), 5), Correction("delete", (1,), 8, 10)]
    assert [corrected_instance(0, frame, log) for frame in (4, 5, 8, 10)] == [0, 1, None, 1]
