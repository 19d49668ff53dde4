"""Which `instance` each individual of a video gets."""

import dataclasses
import itertools
from collections.abc import Sequence

import numpy as np

from chainsdask.linking.gallery import Gallery


@dataclasses.dataclass(frozen=True)
class Cast:
    """What is known of a video's individuals beforehand."""

    as_boxes: bool
    count: int | None = None
    """Their number, if the user has given it."""
    names: Sequence[str] = ()
    """Of the run's instances."""
    gallery: Gallery | None = None
    gallery_names: Sequence[str] = ()
    """Of each entry in the gallery, if the labels have names."""

    @property
    def comes_and_goes(self) -> bool:
        """Boxes are mostly of passers-by, and poses of the animals in an arena."""
        return self.as_boxes and self.count is None


class Namer:
    """A labelled individual gets the instance that has its name, and the others the lowest that are free."""

    def __init__(self, cast: Cast, count: int) -> None:
        self._gallery = cast.gallery
        entries = range(len(cast.gallery.identities) if cast.gallery else 0)
        if cast.names:
            names = dict(zip(entries, cast.gallery_names))
            self._instances = {entry: cast.names.index(name) for entry, name in names.items() if name in cast.names}
        else:
            self._instances = {entry: entry for entry in entries if count == len(entries) and not cast.comes_and_goes}
        # Unless the video has just the individuals that are named, a stranger must not be given a name.
        self._takes_all = not cast.comes_and_goes and count == len(cast.names or entries)
        self._taken: set[int] = set()
        first_free = len(cast.names) if self._instances and not self._takes_all else 0
        self._free = (instance for instance in itertools.count(first_free) if instance not in self._taken)
        self._names = cast.names
        self.has_guessed = False
        """Whether a name went to an individual that was not recognised."""

    def instances(self, looks: np.ndarray) -> list[int]:
        """For individuals that are new, from their (n, bytes) mean looks."""
        chosen: dict[int, int] = {}
        recognised = set()
        if self._gallery is not None and looks.size:
            entries = [entry for entry, instance in self._instances.items() if instance not in self._taken]
            for match in self._gallery.match(looks, entries):
                if match.is_recognised:
                    recognised.add(match.individual)
                if match.is_recognised or self._takes_all:
                    chosen[match.individual] = self._instances[match.entry]
        self._taken.update(chosen.values())
        instances = [chosen[i] if i in chosen else next(self._free) for i in range(len(looks))]
        self._taken.update(instance for instance in instances if instance < len(self._names) or self._takes_all)
        is_named = [instance < len(self._names) for i, instance in enumerate(instances) if i not in recognised]
        self.has_guessed |= any(is_named) and len(self._names) > 1
        return instances
