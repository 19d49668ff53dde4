"""Planning a run: which frames there are, how they fall into batches, and which batches are already done."""

import dataclasses
import itertools
import math
import shutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from chainsdask.core.errors import DamagedError, UnreadableError, UsageError
from chainsdask.core.sequences import batches
from chainsdask.core.storable import Packed, flatten
from chainsdask.io.frames import STILL, FrameIndex, fingerprint, index_of
from chainsdask.io.paths import is_stack, is_video
from chainsdask.pipeline.session import Session
from chainsdask.store.bundles import StoredBundle, write_bundle
from chainsdask.store.folders import sweep, write_group
from chainsdask.store.runs import Source, key_of

# A batch is long enough to pay for a seek and its files, and a short video still keeps a few workers busy.
_FEWEST_FRAMES, _BATCHES_A_VIDEO, _MOST_FRAMES = 256, 32, 4096
_MOST_UNSEEKABLE_BATCHES = 4
_FEWEST_STILLS, _MOST_STILLS = 16, 512
_FILES_A_TASK = 256


class Batch(NamedTuple):
    """The same frames `numbers` of each of its sources, which are either one sequence or some stills."""

    name: str
    sources: Sequence[Source]
    numbers: Sequence[int]

    @property
    def frames(self) -> int:
        return len(self.sources) * len(self.numbers)


@dataclasses.dataclass(frozen=True)
class Plan:
    sources: list[Source]
    undone: list[Batch]
    rows: int
    """In the batches that are done."""
    by_sequence: Sequence[Sequence[Batch]] = ()
    """Each sequence's batches, done or not."""


class _Survey(NamedTuple):
    """What a sequence holds. Batches that are done map to their number of rows."""

    frames: int
    seekable: bool
    fault: str
    done: Mapping[str, int]


def plan_run(
    inputs: Mapping[str, Sequence[int] | None],
    wanted: slice,
    boxes_key: Callable[[str], str] | None,
    session: Session,
    folder: Path | None,
    sequences: bool = False,
) -> Plan:
    """Plan a run in `folder`, or with None one that is not stored. With `sequences`, a folder is one source."""
    keyed = [
        Source(path, key_of(path, fingerprint(path), numbers, boxes_key and boxes_key(path)))
        for path, numbers in inputs.items()
    ]
    videos = [source for source in keyed if sequences or is_video(source.path)]
    maybe_stacks = [source for source in keyed if is_stack(source.path) and not sequences]
    if folder:
        for group in ("sequences", "stills"):
            write_group(folder / group)
            sweep(folder / group)
    groups = [[video] for video in videos] + batches(maybe_stacks, _FILES_A_TASK)
    surveyed = session.map("count frames", _survey_sequences, [(folder, some) for some in groups])
    surveys = dict(zip((source.key for some in groups for source in some), itertools.chain.from_iterable(surveyed)))
    sources, undone, by_sequence, rows = [], [], [], 0
    for source in keyed:
        if survey := surveys.get(source.key):
            numbers = _chosen(inputs[source.path], survey.frames, wanted)
            cuts = {f"sequences/{source.key}/{some[0]}-{some[-1]}": some for some in _cut(numbers, survey.seekable)}
            sources.append(Source(source.path, source.key, list(cuts), len(numbers), survey.fault, still=False))
            # Tasks do without the list of batches, which grows with the video.
            bare = [sources[-1]._replace(batches=())]
            by_sequence.append([Batch(name, bare, some) for name, some in cuts.items()])
            undone += [batch for batch in by_sequence[-1] if batch.name not in survey.done]
            rows += sum(survey.done.get(name, 0) for name in cuts)
    stills = _plan_stills([source for source in keyed if not surveys.get(source.key)][wanted], session, folder)
    sources += stills.sources
    if not any(source.frames or source.fault for source in sources):
        raise UsageError("--frames leaves no frame of the inputs")
    return Plan(sorted(sources), undone + stills.undone, rows + stills.rows, by_sequence)


def _chosen(listed: Sequence[int] | None, count: int, wanted: slice) -> Sequence[int]:
    if listed is None or not count:
        return range(count)[wanted]
    allowed = range(listed[-1] + 1)[wanted]
    return [number for number in listed if number in allowed]


def _cut(numbers: Sequence[int], seekable: bool) -> list[Sequence[int]]:
    count = min(math.ceil(len(numbers) / _FEWEST_FRAMES), max(_BATCHES_A_VIDEO, math.ceil(len(numbers) / _MOST_FRAMES)))
    count = count if seekable else min(count, _MOST_UNSEEKABLE_BATCHES)
    return [numbers[i * len(numbers) // count : (i + 1) * len(numbers) // count] for i in range(count)]


def index_in(folder: Path, source: Source) -> FrameIndex:
    """What `read_frames` needs for a source of a planned run."""
    return (
        STILL
        if source.still
        else Packed(StoredBundle(folder / "sequences" / source.key / "index").verify()).unpack(FrameIndex)
    )


def _survey_sequences(folder: Path | None, sources: Sequence[Source]) -> list[_Survey | None]:
    """None for a TIFF that is a single image."""
    surveys: list[_Survey | None] = []
    for source in sources:
        home = folder and folder / "sequences" / source.key
        try:
            stored = home and _whole(home / "index")
            index = Packed(stored).unpack(FrameIndex) if stored else index_of(source.path)
        except UnreadableError as error:
            surveys.append(_Survey(0, False, str(error), {}))
            continue
        if is_stack(source.path) and index.count == 1:
            surveys.append(None)
            continue
        done = {}
        if home:
            write_group(home)
            sweep(home)
            if not stored:
                write_bundle(home / "index", flatten(index))
            for path in home.glob("[0-9]*-[0-9]*"):
                # A frame that could not be read is tried again, since the cause may have been passing.
                if (batch := _whole(path)) and not batch["faults"]:
                    done[f"sequences/{source.key}/{path.name}"] = int(batch["offsets"][-1])
                else:
                    shutil.rmtree(path)
        surveys.append(_Survey(index.count, index.seekable, index.fault, done))
    return surveys


def _whole(path: Path) -> StoredBundle | None:
    try:
        return StoredBundle(path).verify()
    except DamagedError:
        return None


def _survey_stills(paths: Sequence[Path]) -> dict[str, tuple[str, int]]:
    """The batch and the number of rows of each image that these batches read."""
    done: dict[str, tuple[str, int]] = {}
    for path in paths:
        if (batch := _whole(path)) and len(batch["frames"]):
            keys, counts = batch["sources"], (batch["offsets"][1:] - batch["offsets"][:-1]).tolist()
            done |= {
                keys[member]: (f"stills/{path.name}", count) for member, count in zip(batch["frames"][:, 0], counts)
            }
        else:
            shutil.rmtree(path)
    return done


def _plan_stills(stills: Sequence[Source], session: Session, folder: Path | None) -> Plan:
    stored = sorted(folder.glob("stills/[0-9a-f]*")) if folder else []
    surveys = session.map("check stored batches", _survey_stills, [(some,) for some in batches(stored, _FILES_A_TASK)])
    done = {key: place for survey in surveys for key, place in survey.items()}
    size = min(max(len(stills) // _BATCHES_A_VIDEO, _FEWEST_STILLS), _MOST_STILLS)
    new = batches([source for source in stills if source.key not in done], size)
    undone = [Batch(f"stills/{key_of([source.key for source in some])}", some, [0]) for some in new]
    names = {key: name for key, (name, _) in done.items()}
    names |= {source.key: batch.name for batch in undone for source in batch.sources}
    rows = sum(done[source.key][1] for source in stills if source.key in done)
    return Plan([source._replace(batches=[names[source.key]]) for source in stills], undone, rows)
