import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import chainsdask
from chainsdask.io.video import write_video
from chainsdask.pipeline.selection import in_proportion, representatives
from chainsdask.training import synthetic


@given(st.lists(st.floats(0.01, 100), min_size=2, max_size=40), st.data())
def test_a_sample_in_proportion_is_distinct_and_takes_what_outweighs_a_share(weights, data):
    count = data.draw(st.integers(1, len(weights) - 1))
    taken = in_proportion(np.array(weights), count)
    assert len(set(taken)) == count and max(taken) < len(weights)
    assert {i for i, weight in enumerate(weights) if weight > 1.001 * sum(weights) / count} <= set(taken)


def test_each_stretch_gives_what_is_common_and_not_yet_shown():
    common, second, third, oddity = [0.0, 0], [10.0, 0], [0.0, 10], [30.0, 30]
    stretches = [[oddity, common, common], [common, second, second], [second, third, common], [third] * 3]
    vectors = np.reshape(stretches, (-1, 2))
    assert vectors[representatives(vectors, 4)].tolist() == [common, second, third, third]


def test_the_worst_recording_gives_the_most_frames(plain_model, where, tmp_path, rng):
    for name, size in (("usual", 1), ("strange", 0.55), ("ordinary", 1)):
        images = (synthetic.people(rng, decoys=0, size=size).image for _ in range(40))
        write_video(tmp_path / f"{name}.mp4", images, 25, (240, 240))
    run = chainsdask.detect(plain_model, sorted(tmp_path.glob("*.mp4")), tmp_path / "run", **where)
    folders = [path.parent.name for path in chainsdask.suggest(run.path, 9, tmp_path / "project", **where)]
    assert folders.count("strange") >= 6
