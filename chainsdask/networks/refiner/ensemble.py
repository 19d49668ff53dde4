"""The refiner's networks at work: settling a crop on a subject, and looking at it."""

import itertools
from collections.abc import Sequence

import numpy as np

from chainsdask.networks.refiner.alignment import Alignment, Template
from chainsdask.networks.refiner.sighting import Crowd, Sighting, sight
from chainsdask.networks.unet.architecture import Network
from chainsdask.networks.unet.inference import UNet

# The first network looks again, at most so often, while its answer moves the crop by more than this many lengths.
_MOST_LOOKS, _SETTLED = 3, 0.12
# Where a heading is in doubt and a look's presence is less than the first, it looks at the other quarters too. One of
# those must be better by the second, since the heading that it was given is mostly right.
_SURE_HEADING, _TURNING_MARGIN = 0.5, 0.25
_QUARTER_TURNS = (-1, 1j, -1j)
_OTHER_SIZES = (0.9, 1.1)


class Ensemble:
    def __init__(self, networks: Sequence[Network], template: Template) -> None:
        """Both must be in memory."""
        self.template = template
        self._networks = [UNet(network) for network in networks]

    def sightings(
        self, image: np.ndarray, start: Alignment, turning: bool = False, crowd: Crowd | None = None
    ) -> list[Sighting]:
        """One for each network. The first settles the crop; with `turning`, at whichever heading it finds best."""
        first, *others = self._networks
        best = sight(first, image, self.template, start, crowd)
        if turning and best.presence < _SURE_HEADING and len(best.points) > 1:
            turned = (sight(first, image, self.template, one, crowd) for one in self._other_headings(start))
            rival = max(turned, key=lambda one: one.presence)
            if rival.presence > best.presence + _TURNING_MARGIN:
                best = rival
        fits = self.template.fits(best.points, best.trust)
        for _ in range(_MOST_LOOKS - 1):
            if _is_settled(best.alignment, fits[0]):
                break
            best = sight(first, image, self.template, fits[0], crowd)
            fits = self.template.fits(best.points, best.trust)
        # Every other network looks in a mirror where it can, so that their errors are less alike.
        alignments = itertools.cycle(reversed(fits))
        return [best, *(sight(network, image, self.template, one, crowd) for network, one in zip(others, alignments))]

    def _other_headings(self, start: Alignment) -> list[Alignment]:
        """A rough pose of no clear heading is a mean of several, and so may have shrunk as well."""
        factors = [start.factor * turn for turn in _QUARTER_TURNS]
        _, usual_length, _ = self.template.lengths
        if start.length < usual_length and not self.template.is_usual_size(start):
            factors += [factor * usual_length / start.length for factor in (start.factor, *factors)]
        return [start._replace(factor=factor) for factor in factors]

    def resized(self, image: np.ndarray, sightings: Sequence[Sighting]) -> list[Sighting]:
        """The sightings, after each network's of a smaller and of a larger crop. They err otherwise, and so help."""
        last = sightings[-1]
        alignments = itertools.cycle(reversed(self.template.fits(last.points, last.trust)))
        return [
            *(
                sight(network, image, self.template, alignment._replace(factor=size * alignment.factor), None)
                for network, alignment in zip(self._networks, alignments)
                for size in _OTHER_SIZES
            ),
            *sightings,
        ]


def _is_settled(before: Alignment, after: Alignment) -> bool:
    moved = max(abs(after.shift - before.shift), abs(after.factor - before.factor))
    return after.flipped == before.flipped and moved < _SETTLED * before.length
