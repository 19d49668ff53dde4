"""Planning a run: which frames there are, how they fall into batches, and which batches are already done."""

import bisect
import dataclasses
import itertools
import math
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from chainsdask.core.errors import DamagedError, UnreadableError, UsageError
from chainsdask.core.sequences import batches
from chainsdask.core.storable import flatten
from chainsdask.io.frames import FrameIndex, index_of
from chainsdask.io.paths import is_stack, is_video
from chainsdask.pipeline.session import Session
from chainsdask.pipeline.sources import CHANGED, changed_during_run
from chainsdask.pipeline.stretches import STRETCH
from chainsdask.store.batches import whole_batch
from chainsdask.store.bundles import write_bundle
from chainsdask.store.folders import sweep, write_group
from chainsdask.store.keys import key_of
from chainsdask.store.runs import read_index
from chainsdask.store.sources import Source

# A batch is long enough to pay for a seek and its files, and a short video still keeps a few workers busy.
_FEWEST_FRAMES, _BATCHES_A_VIDEO, _MOST_FRAMES = 256, 32, 4096
# Each batch of such a video decodes all the frames before it.
_MOST_UNSEEKABLE_BATCHES = 4
_FEWEST_STILLS, _MOST_STILLS = 16, 512
_FILES_A_TASK = 256

Listed = Mapping[str, Sequence[int] | None]
"""Each input's path, with the frames that a label file names, or None for all of them."""


class Batch(NamedTuple):
    """The same frames `numbers` of each of its sources, which are either one sequence or some stills."""

    name: str
    sources: Sequence[Source]
    numbers: Sequence[int]

    @property
    def frames(self) -> int:
        return len(self.sources) * len(self.numbers)


@dataclasses.dataclass(frozen=True)
class RunPlan:
    sources: list[Source]
    undone: list[Batch]
    rows: int
    """In the batches that are done."""
    by_sequence: Sequence[Sequence[Batch]] = ()
    """Each sequence's batches, done or not."""


class _Survey(NamedTuple):
    """What a sequence holds."""

    frames: int
    seekable: bool
    fault: str
    done: Mapping[str, int]
    """The number of rows in each batch that is done."""
    keyframes: Sequence[int] = ()
    """Their numbers, if they are far enough apart to matter."""


class _DoneStill(NamedTuple):
    batch: str
    rows: int


def plan_unstored(listed: Listed, wanted: slice, session: Session, sequences: bool = False) -> RunPlan:
    """The plan of a run that is not carried out."""
    sources = [Source(path, key_of(path)) for path in listed]
    return plan_run(sources, listed, wanted, session, None, sequences)


def plan_run(
    keyed: Sequence[Source],
    listed: Listed,
    wanted: slice,
    session: Session,
    folder: Path | None,
    sequences: bool = False,
) -> RunPlan:
    """Plan a run in `folder`. With `sequences`, every source is one, even a folder."""
    if folder:
        for group in ("sequences", "stills"):
            write_group(folder / group)
            sweep(folder / group)
    surveys = _survey(keyed, sequences, session, folder)
    stills = _plan_stills([source for source in keyed if source.key not in surveys][wanted], session, folder)
    sources, rows = list(stills.sources), stills.rows
    undone: list[Batch] = []
    by_sequence = []
    for source in (source for source in keyed if source.key in surveys):
        survey = surveys[source.key]
        numbers = _chosen(listed[source.path], survey.frames, wanted)
        # Tasks do without the list of batches, which grows with the video.
        bare = source._replace(frames=len(numbers), fault=survey.fault, still=False)
        cuts = _cut(numbers, survey.seekable, survey.keyframes)
        planned = [Batch(f"sequences/{source.key}/{some[0]}-{some[-1]}", [bare], some) for some in cuts]
        sources.append(bare._replace(batches=[batch.name for batch in planned]))
        by_sequence.append(planned)
        undone += [batch for batch in planned if batch.name not in survey.done]
        rows += sum(survey.done.get(batch.name, 0) for batch in planned)
    if keyed and not any(source.frames or source.fault for source in sources):
        raise UsageError("--frames leaves no frame of the inputs")
    return RunPlan(sorted(sources), undone + stills.undone, rows, by_sequence)


def _chosen(listed: Sequence[int] | None, count: int, wanted: slice) -> Sequence[int]:
    if listed is None or not count:
        return range(count)[wanted]
    allowed = range(listed[-1] + 1)[wanted]
    return [number for number in listed if number in allowed]


def _cut(numbers: Sequence[int], seekable: bool, keyframes: Sequence[int]) -> list[Sequence[int]]:
    """Into batches of whole stretches."""
    total = len(numbers)
    count = max(_BATCHES_A_VIDEO, math.ceil(total / _MOST_FRAMES))
    count = min(count, math.ceil(total / _FEWEST_FRAMES))
    if not seekable:
        count = min(count, _MOST_UNSEEKABLE_BATCHES)
    starts = [numbers[i * total // count] for i in range(count)]
    # Each batch decodes from the keyframe before it, so it starts just after one, if one is near.
    for i in range(1, count if keyframes else 0):
        after = bisect.bisect(keyframes, starts[i])
        nearest = min(keyframes[max(after - 1, 0) : after + 1], key=lambda keyframe: abs(keyframe - starts[i]))
        if abs(nearest - starts[i]) < (numbers[-1] - numbers[0]) / count / 2:
            starts[i] = nearest + STRETCH - 1
    cuts = sorted({total, *(bisect.bisect_left(numbers, start - start % STRETCH) for start in starts)})
    return [numbers[start:stop] for start, stop in itertools.pairwise(cuts)]


def _sparse_keyframes(index: FrameIndex) -> list[int]:
    table = index.packets
    if table is None or len(table.keyframes) * STRETCH > index.count:
        return []
    return np.flatnonzero(np.isin(table.packet_of_frame, table.keyframes)).tolist()


def _survey(sources: Sequence[Source], sequences: bool, session: Session, folder: Path | None) -> dict[str, _Survey]:
    """Under the key of each source that is a sequence."""
    videos = [source for source in sources if sequences or is_video(source.path)]
    maybe_stacks = [source for source in sources if not sequences and is_stack(source.path)]
    groups = [*([video] for video in videos), *batches(maybe_stacks, _FILES_A_TASK)]
    surveyed = session.map("count frames", _survey_sequences, [(folder, some) for some in groups])
    pairs = zip(itertools.chain.from_iterable(groups), itertools.chain.from_iterable(surveyed))
    return {source.key: survey for source, survey in pairs if survey}


def _survey_sequences(folder: Path | None, sources: Sequence[Source]) -> list[_Survey | None]:
    """None for a file that could be a stack, and is a single image."""
    surveys: list[_Survey | None] = []
    for source in sources:
        try:
            surveys.append(_survey_sequence(folder, source._replace(still=False)))
        except UnreadableError as error:
            surveys.append(_Survey(0, False, str(error), {}))
    return surveys


def _survey_sequence(folder: Path | None, source: Source) -> _Survey | None:
    stored = _stored_index(folder, source) if folder else None
    index = stored or index_of(source.path)
    if is_stack(source.path) and index.count == 1 and not index.fault:
        return None
    if folder is None:
        return _Survey(index.count, index.seekable, index.fault, {}, _sparse_keyframes(index))
    if changed_during_run(source):
        raise UnreadableError(CHANGED)
    home = folder / "sequences" / source.key
    write_group(home)
    sweep(home)
    if not stored:
        write_bundle(home / "index", flatten(index))
    done = {}
    for path in home.glob("[0-9]*-[0-9]*"):
        batch = whole_batch(path)
        # A frame that could not be read is tried again, since the cause may have been passing.
        if batch and not batch.faults:
            done[f"sequences/{source.key}/{path.name}"] = batch.row_count
        else:
            shutil.rmtree(path)
    return _Survey(index.count, index.seekable, index.fault, done, _sparse_keyframes(index))


def _stored_index(folder: Path, source: Source) -> FrameIndex | None:
    try:
        return read_index(folder, source)
    except DamagedError:
        return None


def _survey_stills(paths: Sequence[Path]) -> dict[str, _DoneStill]:
    """Under the key of each image that these batches have results for."""
    done = {}
    for path in paths:
        batch = whole_batch(path)
        if batch is None or not len(batch.frames):
            shutil.rmtree(path)
            continue
        offsets = batch.offsets
        for member, rows in zip(batch.frame_column("member"), (offsets[1:] - offsets[:-1]).tolist()):
            done[batch.sources[member]] = _DoneStill(f"stills/{path.name}", rows)
    return done


def _plan_stills(stills: Sequence[Source], session: Session, folder: Path | None) -> RunPlan:
    stored = sorted(folder.glob("stills/[0-9a-f]*")) if folder else []
    surveys = session.map("check stored batches", _survey_stills, [(some,) for some in batches(stored, _FILES_A_TASK)])
    done = {key: still for survey in surveys for key, still in survey.items()}
    size = min(max(len(stills) // _BATCHES_A_VIDEO, _FEWEST_STILLS), _MOST_STILLS)
    new = batches([source for source in stills if source.key not in done], size)
    undone = [Batch(f"stills/{key_of([source.key for source in some])}", some, [0]) for some in new]
    names = {key: still.batch for key, still in done.items()}
    names |= {source.key: batch.name for batch in undone for source in batch.sources}
    rows = sum(done[source.key].rows for source in stills if source.key in done)
    return RunPlan([source._replace(batches=[names[source.key]]) for source in stills], undone, rows)
