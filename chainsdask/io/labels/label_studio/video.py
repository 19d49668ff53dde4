"""Label Studio's boxes on a video, whose frames it counts from 1."""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from chainsdask.core.records import Frame
from chainsdask.io.labels.label_studio.regions import actual_size, rectangle_box, regions_in
from chainsdask.io.labels.label_studio.tasks import Keyframe, Result
from chainsdask.io.labels.sequences import length_of
from chainsdask.io.labels.shapes import Shape


class Video:
    """The boxes in each frame of a video. The file has only keyframes, between which a box moves evenly."""

    def __init__(self, source: str, results: Sequence[Result], path: Path) -> None:
        self.shapes: dict[int, list[Shape]] = {}
        self.notes: list[str] = []
        self._source = source
        self._size = actual_size(source, path)
        self.length = length_of(source)
        counted = next((result.value.frames_count for result in results if result.value.frames_count), self.length)
        # Label Studio counts frames by the clock, at a rate that is set for the project and is 24 by default.
        self._stretch = 1.0
        if abs(counted - self.length) > 1:
            self._stretch = self.length / counted
            self.notes.append(
                f"{path}: Label Studio counted {counted:g} frames in {source}, which has {self.length}, "
                "so each label goes to the frame that is nearest in time"
            )
        tracks = [(name, region.value.sequence) for region, name in regions_in(results) if region.value.sequence]
        for identity, (name, keyframes) in enumerate(tracks):
            for number, values in self._interpolated(keyframes):
                shape = Shape(name, box=rectangle_box(values, self._size), identity=identity)
                self.shapes.setdefault(number, []).append(shape)

    def frame_at(self, number: int) -> Frame:
        return Frame(self._source, number)

    def _interpolated(self, keyframes: Sequence[Keyframe]) -> Iterator[tuple[int, np.ndarray]]:
        by_number = {round(max(keyframe.frame - 1, 0) * self._stretch): keyframe for keyframe in keyframes}
        numbers = sorted(by_number)
        for start, stop in itertools.pairwise([*numbers, max(self.length, numbers[-1] + 1)]):
            first = _values(by_number[start])
            last = _values(by_number.get(stop, by_number[start]))
            end = stop if by_number[start].enabled else start + 1
            for number in range(start, min(end, self.length)):
                yield number, first + (last - first) * (number - start) / (stop - start)


def _values(keyframe: Keyframe) -> np.ndarray:
    return np.array([keyframe.x, keyframe.y, keyframe.width, keyframe.height, keyframe.rotation])
