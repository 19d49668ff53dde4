"""How strongly each feature's votes count: C S of the paper's equation 3, under a model's parameters."""

import numpy as np
from scipy import sparse

from chainsdask.chains import graph
from chainsdask.chains.inference import chain_weights
from chainsdask.chains.params import InferenceParams


def source_of(matches: graph.Matches, params: InferenceParams, referenced: bool) -> np.ndarray:
    """S, (n,). With no reference, a chain may start at any feature of the object."""
    if referenced:
        return graph.source_vector(matches, params.source_width, params.leak)
    return matches.weights.sum(1, dtype=float)


def links_of(matches: graph.Matches, params: InferenceParams) -> sparse.coo_array:
    """A, (n, n), with its gain."""
    links = graph.adjacency(matches, params.link_width)
    links.data *= params.gain
    return links


def strengths_of(matches: graph.Matches, params: InferenceParams, referenced: bool) -> np.ndarray:
    """(n,) p (C S / p)^power, where p is the share of a feature's neighbours that are on the object."""
    chains = source_of(matches, params, referenced)
    if params.gain and params.length > 1 and len(chains):
        chains = chain_weights(links_of(matches, params), chains, params.length, params.inference)
    share = matches.object_share
    return share * (chains / share) ** params.power
