"""The widths and gains that turn a search's neighbours into votes and chains. Lengths are in units of `s`."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from chainsdask.chains import graph
from chainsdask.chains.inference import Inference, chain_weights
from chainsdask.core.method import Bundle
from chainsdask.index.density import neighbour_weights

NEIGHBOURS = 25


@dataclass(frozen=True)
class Kernels:
    descriptor_width: float = 0.15
    """Of the kernel on squared distance between vectors."""
    reach: float = 0.5
    """Of the kernel that weights a vote down with its offset's length."""
    bandwidth: float = 0.25
    """Of the kernel that sums votes."""
    source_width: float = 4.0
    """Of the kernel on a feature's position relative to the reference."""
    link_width: float = 0.3
    """Of the kernel on the offset between two linked features."""
    gain: float = 0.0
    """The factor on A, whose units are arbitrary. At 0, C = I: the star model."""
    leak: float = 1.0
    """The factor on S further than one link from the reference."""
    power: float = 1.0
    """The exponent on each feature's chain weight."""
    stiffness: float = 0.0
    """The weight of the springs between parts, against the parts' own posteriors."""
    limb_weight: float = 0.0
    """The weight of the limbs between parts, likewise."""
    candidates: int = 5
    """How many peaks of each part the springs and the limbs choose among."""
    settle: bool = False
    """Whether each part then moves a little, to where its limb fits best."""
    length: int = 4
    """M, the most features in a chain."""
    inference: Inference = "mixed"


def matches_of(
    positions: np.ndarray, rows: np.ndarray, squared: np.ndarray, memory: Bundle, width: float
) -> graph.Matches:
    """Features at `positions`, whose neighbours are `rows` of `memory`: its `positions`, `views` and `on_object`."""
    weights = neighbour_weights(squared, width) * memory["on_object"][rows]
    shifts = positions[:, None] - memory["positions"].take(rows, axis=0)
    return graph.Matches(positions, rows, weights, memory["views"][rows], shifts)


def source_of(matches: graph.Matches, kernels: Kernels, referenced: bool) -> np.ndarray:
    """S. With no reference, a chain may start at any feature of the object."""
    if referenced:
        return graph.source_vector(matches, kernels.source_width, kernels.leak)
    return matches.weights.sum(1, dtype=float)


def links_of(matches: graph.Matches, kernels: Kernels) -> sparse.coo_array:
    """A, with its gain."""
    links = graph.adjacency(matches, kernels.link_width)
    links.data *= kernels.gain
    return links


def strengths_of(matches: graph.Matches, kernels: Kernels, referenced: bool) -> np.ndarray:
    """C S, tempered by `power`: how strongly each feature's votes count."""
    chains, share = source_of(matches, kernels, referenced), matches.object_share
    if kernels.gain and kernels.length > 1 and len(chains):
        chains = chain_weights(links_of(matches, kernels), chains, kernels.length, kernels.inference)
    return share * (chains / share) ** kernels.power
