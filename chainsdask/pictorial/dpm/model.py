"""What a hog or dpm model stores."""

import dataclasses

import numpy as np

from chainsdask.core.storable import Record
from chainsdask.pictorial.dpm.component import PART_SIDE, Component
from chainsdask.pictorial.layout import GREY, FilterLayout


@dataclasses.dataclass(frozen=True)
class TemplateLayout(FilterLayout):
    part_side: int


LAYOUT = TemplateLayout(**vars(GREY), part_side=PART_SIDE)


@dataclasses.dataclass(frozen=True, eq=False)
class TemplateModel(Record):
    layout: TemplateLayout
    components: tuple[Component, ...]
    mirrored: bool
    """Whether each component's mirror image is scanned too."""
    class_count: int
    sizes: tuple[float, float]
    """The least and the most square root of an object's area to search for, in pixels."""
    scale_step: float
    """The ratio between the pyramid's levels."""
    overlap: float
    """The IoU with a better box above which a box is suppressed."""
    clipped: bool
    """Whether boxes stop at the image's border."""
    curve: np.ndarray
    """(classes, 2) from an SVM's score to a probability. It has no rows during training."""

    def scanned_components(self) -> list[Component]:
        """The components, each followed by its mirror image if the model has those."""
        if not self.mirrored:
            return list(self.components)
        return [facing for component in self.components for facing in (component, component.mirror())]

    def origin_of(self, scanned: int) -> tuple[int, bool]:
        """For a position among the scanned components: that in `components`, and whether this is its mirror image."""
        if not self.mirrored:
            return scanned, False
        return scanned // 2, scanned % 2 == 1
