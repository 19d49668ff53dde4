"""From label files to what a method learns from: readable frames, checked labels, and groups to validate on."""

import dataclasses
import itertools
import math
import os
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from natsort import natsort_key

from chainsdask.core import boxes
from chainsdask.core.errors import ChainsdaskError, UnreadableError, UsageError
from chainsdask.core.labels import Instance, Labels
from chainsdask.core.method import Example
from chainsdask.core.records import Frame
from chainsdask.core.sequences import batches
from chainsdask.io.frames import content_id, read_frame
from chainsdask.io.paths import is_stack, is_video
from chainsdask.io.stamps import stamp_of
from chainsdask.pipeline.pictures import picture_id, pictures_of, thumbnail_text
from chainsdask.pipeline.session import Session
from chainsdask.store.headers import TrainedFrame

# Longer groups keep near duplicates out of validation, and more of them make its figures steadier.
_LONGEST_GROUP, _FEWEST_GROUPS = 12, 20
# A part just past the border can still be placed from what is in view.
_OVERHANG = 0.1
_SMALLEST_BOX, _NARROWEST_BOX = 4.0, 1 / 20
_FRAMES_A_TASK = 64
_MOST_NOTES, _MOST_OF_ONE_KIND = 20, 5


@dataclasses.dataclass(frozen=True)
class FrameReader:
    """Reads a labelled frame on a worker. Stored work goes by its `picture`, and so is stale when that changes."""

    frame: Frame
    stamp: str
    picture: str

    def __call__(self) -> np.ndarray:
        try:
            image = read_frame(self.frame)
        except UnreadableError as error:
            raise ChainsdaskError(f"{self.frame}: it could be read when training began, but not now: {error}") from None
        if stamp_of(self.frame.source) != self.stamp and picture_id(image) != self.picture:
            raise ChainsdaskError(f"{self.frame}: it has changed since training began; give the same command again")
        return image


class _Readable(NamedTuple):
    shape: tuple[int, int]
    stamp: str
    identity: TrainedFrame


@dataclasses.dataclass(frozen=True)
class Inspected:
    examples: dict[Frame, Example]
    identities: dict[Frame, TrainedFrame]
    failures: dict[Frame, str]


def inspect(labels: Labels, session: Session) -> Inspected:
    """Read every labelled frame once, and tell the user what is wrong before any training starts."""
    frames = sorted(labels.frames, key=lambda frame: (natsort_key(frame.source), frame))
    found = session.map("read labelled frames", look_over, [(some,) for some in batches(frames, _FRAMES_A_TASK)])
    facts = {frame: fact for some in found for frame, fact in some.items()}
    failures = {frame: fact for frame in frames if isinstance(fact := facts[frame], str)}
    readable = {frame: fact for frame in frames if isinstance(fact := facts[frame], _Readable)}
    if not readable:
        raise UsageError(
            f"none of the {len(frames)} labelled frames can be read. The first is {frames[0]}: {failures[frames[0]]}"
        )
    examples = {}
    oddities: list[str] = []
    for (frame, fact), group in zip(readable.items(), _frame_groups(list(readable))):
        instances = [_checked(one, fact.shape, labels.parts, frame, oddities) for one in labels.frames[frame]]
        examples[frame] = Example(FrameReader(frame, fact.stamp, fact.identity.picture), fact.shape, instances, group)
    if labels.unlabelled:
        session.progress.say(f"skipped {len(labels.unlabelled)} empty rows: frames that are listed but not labelled")
    say_notes(labels.notes, session)
    say_notes(
        [f"{frame}: {reason}, so it is left out" for frame, reason in failures.items()], session, _MOST_OF_ONE_KIND
    )
    say_notes(oddities, session, _MOST_OF_ONE_KIND)
    return Inspected(examples, {frame: fact.identity for frame, fact in readable.items()}, failures)


def say_notes(notes: Sequence[str], session: Session, most: int = _MOST_NOTES) -> None:
    for note in notes[:most]:
        session.progress.say(f"note: {note}")
    if len(notes) > most:
        session.progress.say(f"note: and {len(notes) - most} more like that")


def look_over(frames: Sequence[Frame]) -> dict[Frame, _Readable | str]:
    """What each frame is, or else why it cannot be read."""
    facts: dict[Frame, _Readable | str] = {}
    for frame, decoded in pictures_of(frames):
        if decoded.image is None:
            facts[frame] = decoded.fault
            continue
        height, width, _ = decoded.image.shape
        identity = TrainedFrame(*frame, content_id(frame), picture_id(decoded.image), thumbnail_text(decoded.image))
        facts[frame] = _Readable((height, width), stamp_of(frame.source), identity)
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
    if is_video(frame.source) or (is_stack(frame.source) and frame.number):
        return frame.source
    return os.path.dirname(frame.source)


def _frame_groups(frames: Sequence[Frame]) -> list[int]:
    """Number the groups of neighbouring frames. A group never spans two recordings."""
    length = min(max(len(frames) // _FEWEST_GROUPS, 1), _LONGEST_GROUP)
    groups: list[int] = []
    for _, members in itertools.groupby(frames, recording_of):
        first = groups[-1] + 1 if groups else 0
        groups += [first + position // length for position, _ in enumerate(members)]
    return groups


def held_out(frames: Sequence[Frame], share: float) -> set[Frame]:
    """About `share` of the sorted frames: whole recordings if that can come close, and else the end of each."""
    recordings = [list(members) for _, members in itertools.groupby(frames, recording_of)]
    wanted = share * len(frames)
    count = round(share * len(recordings))
    whole = [frame for i in range(count) for frame in recordings[(2 * i + 1) * len(recordings) // (2 * count)]]
    if abs(len(whole) - wanted) <= wanted / 2 and len(whole) < len(frames):
        return set(whole)
    return {frame for members in recordings for frame in members[len(members) - math.ceil(share * len(members)) :]}
