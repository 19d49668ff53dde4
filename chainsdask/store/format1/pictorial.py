"""Format 1's hog, dpm and tree models, as today's fields."""

from collections.abc import Mapping
from typing import Any

from chainsdask.core.storable import Fields

_TEMPLATE_LAYOUT = {"cell_pixels": 8, "hog_channels": 32, "colour_channels": 0, "part_side": 6}
_MIXTURE_LAYOUT = {"cell_pixels": 8, "hog_channels": 32, "colour_channels": 8, "filter_side": 7, "cells_a_unit": 5}
# Each of today's fields, and its key in format 1.
_TEMPLATE_KEYS = {
    **{name: name for name in ("components", "mirrored", "sizes", "scale_step", "overlap", "clipped", "curve")},
    "class_count": "classes",
}
_COMPONENT_KEYS = {
    **{name: name for name in ("extent", "root", "bias", "parts", "anchors")},
    "label": "kind",
    "prefilter": "gate",
    "prefilter_bias": "gate_bias",
    "box_regression": "corrections",
}
_MIXTURE_KEYS = {
    **{name: name for name in ("weight", "tolerance", "curve")},
    **{f"tree.{name}": name for name in ("parents", "blends")},
    **{f"springs.{name}": name for name in ("rests", "stiffness", "homes", "tethers")},
    "springs.type_log_probabilities": "pairings",
    "filters.weights": "filters",
    "filters.biases": "biases",
    "crop": "framing",
}


def detector(old: Fields, header: Mapping[str, Any]) -> Fields:
    if header["method"] == "tree":
        return {name: old[key] for name, key in _MIXTURE_KEYS.items()} | {"layout": _MIXTURE_LAYOUT}
    fields = {name: old[key] for name, key in _TEMPLATE_KEYS.items()} | {"layout": _TEMPLATE_LAYOUT}
    for i in range(old["components"]):
        fields |= {f"components.{i}.{name}": old[f"component{i}.{key}"] for name, key in _COMPONENT_KEYS.items()}
        costs = old[f"component{i}.costs"]  # On dx, dy, dx^2 and dy^2.
        fields[f"components.{i}.linear_costs"] = costs[:, :2]
        fields[f"components.{i}.quadratic_costs"] = costs[:, 2:]
    return fields
