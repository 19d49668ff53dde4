"""Reference boxes that are made from labelled poses, around one part: the anchor."""

import dataclasses

import numpy as np

from chainsdask.core import boxes, poses
from chainsdask.core.errors import UsageError
from chainsdask.core.labels import Instance
from chainsdask.core.method import Example, TrainingSet
from chainsdask.core.settings import Change

SURROUND = 2.0
"""An anchor's detector finds a box this many times as wide as the reference. More shows its scale, and more clutter."""
# A person's longest span between parts is about this many face widths. Other subjects' units are made to match.
_UNITS_ACROSS = 3.7
# A pair that is this many times shorter than usual is seen end on, and says nothing of the subject's size.
_MOST_FORESHORTENING = 8
_BUDGET_SETTINGS = ("views", "steps", "rows")


@dataclasses.dataclass(frozen=True)
class Anchor:
    """A reference is a square, `shift` widths from the `part`, and `factor` times as wide as a `pair` is apart."""

    part: int
    pair: tuple[int, int]
    usual_distance: float
    """Of that pair, in pixels."""
    factor: float
    shift: tuple[float, float] = (0.0, 0.0)

    @classmethod
    def at(cls, part: int, points: np.ndarray) -> "Anchor":
        """For (n, parts, 2) poses."""
        pair = poses.steadiest_pair(points)
        if pair is None:
            raise UsageError(
                "a reference that the model finds needs two parts labelled together, to measure its size by"
            )
        distances = poses.median(poses.distances(points))
        factor = np.nanmax(distances) / _UNITS_ACROSS / distances[pair]
        return cls(part, pair, float(distances[pair]), float(factor))

    def widths(self, points: np.ndarray) -> np.ndarray:
        """(n,) of the references of (n, parts, 2) poses."""
        first, second = self.pair
        distances = np.linalg.norm(points[:, first] - points[:, second], axis=1)
        is_telling = distances > self.usual_distance / _MOST_FORESHORTENING
        return self.factor * np.where(is_telling, distances, self.usual_distance)

    def width_range(self, points: np.ndarray, smaller: float = 0.55, larger: float = 1.75) -> tuple[float, float]:
        """The labelled references' widths, and more. A wider range finds subjects nearer and further, more slowly."""
        least, most = np.quantile(self.widths(points), [0.1, 0.9])
        return float(least * smaller), float(most * larger)

    def references(self, example: Example) -> np.ndarray:
        """(n, 4) for the example's poses that show the part."""
        labelled = poses.posed(example.instances)
        if not labelled:
            return np.zeros((0, 4))
        points = np.array(labelled)
        widths = self.widths(points)[:, None]
        found = boxes.around(points[:, self.part] + widths * self.shift, widths)
        return found[np.isfinite(found).all(1)]

    def detector_training_set(self, training_set: TrainingSet, points: np.ndarray, budget: Change) -> TrainingSet:
        """For an object detector of the part with its surroundings. The `budget` overrides the user's."""
        examples = []
        for example in training_set.examples:
            if any(self.part in instance.unlabelled for instance in example.instances):
                continue  # The part may well be there, and would be taught as background.
            found = self.references(example)
            wider = boxes.around(boxes.centres(found), boxes.extents(found) * SURROUND)
            instances = [Instance("anchor", tuple(box)) for box in wider.tolist()]
            examples.append(dataclasses.replace(example, instances=instances))
        order = training_set.mirror_order
        least, most = self.width_range(points)
        settings = {
            "span": SURROUND,
            "context": 1,
            "colour": True,
            "clipped": False,
            "least_size": max(least * SURROUND, 4),
            "most_size": max(most * SURROUND, 4),
            "mirror": order is not None and order[self.part] == self.part,
            "rotation": 180 if poses.turns_freely(poses.centred(points)) else 10,
        }
        given = {name: value for name, value in training_set.settings.items() if name in _BUDGET_SETTINGS}
        return TrainingSet(examples, [], ["anchor"], "star", settings={**settings, **given, **budget})
