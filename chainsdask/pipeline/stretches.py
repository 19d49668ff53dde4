"""The stretches of a linked video, within which a model may follow its subjects from frame to frame.

Each starts with a search of the whole frame. They go by frame numbers alone, and a batch holds only whole ones, so
results do not depend on how a video was split.
"""

from chainsdask.core.method import Detector
from chainsdask.pipeline.model import Model

STRETCH = 64
"""In frames. A longer one saves more searches, and takes longer to mend a wrong pose that looks right."""


class Followers:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._stretch = -1
        self._follower: Detector | None = None

    def at(self, number: int) -> Detector | None:
        """For each of one video's rising frame numbers in turn."""
        if number // STRETCH != self._stretch:
            self._stretch = number // STRETCH
            self._follower = self._model.follower()
        return self._follower
