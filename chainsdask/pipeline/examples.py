"""From label files to what a method learns from: readable frames, checked labels, and runs to validate on."""

import dataclasses
import itertools
import math
import os
from collections.abc import Sequence

import numpy as np
from natsort import natsort_key

from chainsdask.core import boxes
from chainsdask.core.errors import ChainsdaskError, UnreadableError, UsageError
from chainsdask.core.labels import Instance, Labels
from chainsdask.core.method import Example
from chainsdask.core.records import Frame
from chainsdask.core.sequences import batches
from chainsdask.io.frames import content_id, fingerprint, read_frame
from chainsdask.io.paths import is_stack, is_video
from chainsdask.pipeline.session import Session

_LONGEST_RUN, _FEWEST_RUNS = 12, 20
# A part just past the border can still be placed from what is in view.
_OVERHANG = 0.1
_SMALLEST_BOX, _NARROWEST_BOX = 4.0, 1 / 20
_NAMED = 5


@dataclasses.dataclass(frozen=True)
class FrameReader:
    """Reads a labelled frame on a worker. The fingerprint makes stored work stale when the file changes."""

    frame: Frame
    fingerprint: str

    def __call__(self) -> np.ndarray:
        try:
            return read_frame(self.frame)
        except UnreadableError as error:
            raise ChainsdaskError(f"{self.frame}: it could be read when training began, but not now: {error}") from None


@dataclasses.dataclass(frozen=True)
class Inspected:
    examples: dict[Frame, Example]
    content_ids: dict[Frame, str]
    failures: list[tuple[Frame, str]]


def inspect(labels: Labels, session: Session) -> Inspected:
    """Read every labelled frame once, and tell the user what is wrong before any training starts."""
    frames = sorted(labels.frames, key=lambda frame: (natsort_key(frame.source), frame))
    jobs = [(some,) for some in batches(frames, 64)]
    facts = dict(zip(frames, itertools.chain.from_iterable(session.map("read labelled frames", _look_over, jobs))))
    failures = [(frame, fact) for frame, fact in facts.items() if isinstance(fact, str)]
    readable = {frame: fact for frame, fact in facts.items() if not isinstance(fact, str)}
    if not readable:
        raise UsageError(
            f"none of the {len(frames)} labelled frames can be read. The first is {frames[0]}: {failures[0][1]}"
        )
    oddities = [f"{frame}: {reason}, so it is left out" for frame, reason in failures]
    examples = {}
    for (frame, (shape, _)), run in zip(readable.items(), _runs(list(readable))):
        instances = [_checked(one, shape, labels.parts, frame, oddities) for one in labels.frames[frame]]
        examples[frame] = Example(FrameReader(frame, fingerprint(frame.source)), shape, instances, run)
    if labels.unlabelled:
        session.progress.say(f"skipped {len(labels.unlabelled)} empty rows: frames that are listed but not labelled")
    for kind in (labels.notes, oddities[: len(failures)], oddities[len(failures) :]):
        for line in kind[:_NAMED] + [f"and {len(kind) - _NAMED} more like that"] * (len(kind) > _NAMED):
            session.progress.say(f"note: {line}")
    return Inspected(examples, {frame: identity for frame, (_, identity) in readable.items()}, failures)


def _look_over(frames: Sequence[Frame]) -> list[tuple[tuple[int, int], str] | str]:
    facts: list[tuple[tuple[int, int], str] | str] = []
    for frame in frames:
        try:
            height, width, _ = read_frame(frame).shape
            facts.append(((height, width), content_id(frame)))
        except UnreadableError as error:
            facts.append(str(error))
    return facts


def _checked(
    one: Instance, shape: tuple[int, int], parts: Sequence[str], frame: Frame, oddities: list[str]
) -> Instance:
    if parts and one.points is not None:
        beyond = np.maximum(-0.5 - one.points, one.points + 0.5 - shape[::-1]).max(1)
        far = beyond > _OVERHANG * max(shape)
        for part in np.flatnonzero(beyond > 0.5).tolist():
            outcome = ", so it counts as not visible" if far[part] else ""
            x, y = one.points[part]
            oddities.append(
                f"{frame}: {parts[part]} at ({x:g}, {y:g}) is outside the {shape[1]} x {shape[0]} image{outcome}"
            )
        return dataclasses.replace(one, points=np.where(far[:, None], np.nan, one.points))
    if not parts and one.box is not None:
        short, long = sorted(boxes.clipped(np.array(one.box), shape)[2:])
        if short < max(_SMALLEST_BOX, long * _NARROWEST_BOX):
            oddities.append(f"{frame}: the box {one.box} is empty, tiny or outside the image, so it is left out")
            return dataclasses.replace(one, difficult=True)
    return one


def recording_of(frame: Frame) -> str:
    """The video that a frame is from, or else its folder, which is how extracted frames are kept."""
    return (
        frame.source
        if is_video(frame.source) or (is_stack(frame.source) and frame.number)
        else os.path.dirname(frame.source)
    )


def _runs(frames: Sequence[Frame]) -> list[int]:
    """Number the runs of neighbouring frames. A run never spans two recordings."""
    length = min(max(len(frames) // _FEWEST_RUNS, 1), _LONGEST_RUN)
    runs: list[int] = []
    for _, members in itertools.groupby(frames, recording_of):
        first = runs[-1] + 1 if runs else 0
        runs += [first + position // length for position, _ in enumerate(members)]
    return runs


def held_out(frames: Sequence[Frame], share: float) -> set[Frame]:
    """About `share` of the sorted frames: whole recordings if that can come close, and else the end of each."""
    recordings = [list(members) for _, members in itertools.groupby(frames, recording_of)]
    wanted = share * len(frames)
    count = round(share * len(recordings))
    whole = [frame for i in range(count) for frame in recordings[(2 * i + 1) * len(recordings) // (2 * count)]]
    if abs(len(whole) - wanted) <= wanted / 2 and len(whole) < len(frames):
        return set(whole)
    return {frame for members in recordings for frame in members[len(members) - math.ceil(share * len(members)) :]}
