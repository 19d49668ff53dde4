import itertools

from hypothesis import given
from hypothesis import strategies as st

from chainsdask.pipeline.planning import _cut
from chainsdask.pipeline.stretches import STRETCH


@given(st.integers(0, 300), st.integers(0, 20_000), st.integers(1, 90), st.integers(0, 3000), st.booleans())
def test_batches_hold_every_frame_once_and_only_whole_stretches(first, count, step, interval, seekable):
    numbers = range(first, first + count, step)
    batches = _cut(numbers, seekable, range(0, first + count, interval) if interval else ())
    assert list(itertools.chain(*batches)) == list(numbers) and all(batches)
    assert all(before[-1] // STRETCH < after[0] // STRETCH for before, after in itertools.pairwise(batches))


def test_batches_start_soon_after_keyframes_where_one_is_near():
    batches = _cut(range(2330), True, range(0, 2330, 250))
    assert len(batches) >= 8 and sum(batch[0] % 250 >= STRETCH for batch in batches) <= 1
