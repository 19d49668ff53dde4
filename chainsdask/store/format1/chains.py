"""Format 1's chains and star models, as today's fields. Its constants were in its code, and are written out here."""

from collections.abc import Mapping
from typing import Any

from chainsdask.core.storable import Fields

_SAMPLING = {"unit": 24, "step": 3, "bin_widths": [6, 18, 48], "faintest_edge": 0.012}
_PART_CONFIG = {
    "colour": True,
    "sampling": _SAMPLING,
    "spacing": 6.0,
    "most_image_spacing": None,
    "margin": 6,
    "position_weight": 0.15,
    "searched_per_part": 32,
    "searched_on_body": 64,
    "neighbours": 25,
}
_PAPER_CONFIG = {"colour": False, "sampling": _SAMPLING | {"step": 1}, "spacing": 0.2 * 24, "most_image_spacing": 4.0}
_OBJECT_CONFIG = {
    "sampling": _SAMPLING,
    "stride": 6,
    "search_stride": 6,
    "margin": 9,
    "least_coarse_logit": -1.5,
    "least_logit": -1.0,
    "most_searched": 1200,
    "features_per_quota": 20_000,
    "neighbours": 12,
}
_CUE_UNITS = [0.65, 0.13, 0.22, 2.0, 0.12, 2.5, 0.325, 0.065, 0.11, 1.0, 0.06, 1.25, 2.5]
_LIMB_DESCRIPTOR = {"length_weight": 0.2, "direction_weight": 0.3, "direction_softening": 0.1, "position_weight": 0.15}
_VECTOR_STEPS = 200
_BLOCK_LAYERS = {"query_key_value": "ask", "projection": "mix", "mlp_in": "widen", "mlp_out": "narrow"}


def detector(old: Fields, header: Mapping[str, Any]) -> Fields:
    return _dotted(_part_model(old) if header["finds"] == "parts" else _object_model(old, ""))


def finder(old: Fields) -> Fields:
    anchor = face_widths = None
    if "widths" in old:
        face_widths = dict(zip(("least", "least_usual", "most_usual", "most"), old["widths"]))
    else:
        anchor = _Record(detector=_object_model(old, "anchor."), surround=old["surround"])
    return _dotted(_Record(anchor=anchor, face_widths=face_widths, threshold=old["threshold"], several=old["several"]))


class _Record(dict[str, Any]):
    """A record's fields, as against a JSON object. A tuple of these is a sequence of records."""


def _dotted(record: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for name, value in record.items():
        if isinstance(value, _Record):
            fields |= _dotted(value, f"{prefix}{name}.")
        elif isinstance(value, tuple):
            fields[prefix + name] = len(value)
            fields |= _dotted({str(position): item for position, item in enumerate(value)}, f"{prefix}{name}.")
        else:
            fields[prefix + name] = value
    return fields


def _part_model(old: Fields) -> _Record:
    proposer = limbs = None
    if "scout.radius" in old:
        featurizer = _featurizer(_part_config(old["scout.recipe"]))
        encoder = _encoder(old, "scout.encoder.")
        proposer = _Record(featurizer=featurizer, encoder=encoder, body_length=1.6, radius=old["scout.radius"])
    if "limbs.layers" in old:
        limbs = _Record(network=_perceptron(old, "limbs."), descriptor=_LIMB_DESCRIPTOR, parents=old["limbs.parents"])
    backbones = [_backbone(old)] if old["recipe"]["coverage"] else []
    return _Record(
        featurizer=_featurizer(_part_config(old["recipe"]), *backbones),
        proposer=proposer,
        encoder=_encoder(old, "encoder."),
        bank=_bank(old, "memory."),
        params=old["kernels"],
        springs=_Record({name: old[f"springs.{name}"] for name in ("parents", "rests", "precisions")}),
        limbs=limbs,
        scorer=_Record(config={"units": _CUE_UNITS, "distance": 0.6, "floor": -10.0}, curve=old["curve"]),
        tolerance=old["tolerance"],
        refiner=None,
        finder=None,
    )


def _object_model(old: Fields, prefix: str) -> _Record:
    return _Record(
        featurizer=_featurizer(old[f"{prefix}recipe"] | _OBJECT_CONFIG),
        encoder=_encoder(old, f"{prefix}encoder."),
        bank=_bank(old, f"{prefix}memory."),
        params=old[f"{prefix}kernels"],
        curve=old[f"{prefix}curve"],
    )


def _part_config(recipe: dict[str, Any]) -> dict[str, Any]:
    return recipe | _PART_CONFIG | (_PAPER_CONFIG if recipe["paper"] else {})


def _featurizer(config: dict[str, Any], *backbones: _Record) -> _Record:
    config = {name: value for name, value in config.items() if name not in ("paper", "coverage")}
    return _Record(config=config, extractors=(*backbones, _Record(name="sift")))


def _backbone(old: Fields) -> _Record:
    def layer(name: str) -> _Record:
        return _Record(weights=old[name][:-1], biases=old[name][-1])

    blocks = tuple(
        _Record({name: layer(f"backbone.{old_name}{depth}") for name, old_name in _BLOCK_LAYERS.items()})
        for depth in range(old["backbone.depth"])
    )
    gains, shifts = old["backbone.gains"]
    backbone = _Record(
        token_side=14,
        head_width=64,
        patch_embedding=old["backbone.embedding"],
        position_embeddings=old["backbone.codes"],
        class_token=old["backbone.summary"],
        blocks=blocks,
        final_gains=gains,
        final_shifts=shifts,
    )
    was = old["recipe"]["coverage"]
    coverage = {"token_length": was["token"], "bounds": was["bounds"], "maps_per_subject": was["copies"]}
    # The budget of tokens matters only until the coverage is planned.
    return _Record(
        name="network", state=_Record(backbone=backbone, token_budget=144, token_steps=500, coverage=coverage)
    )


def _perceptron(old: Fields, prefix: str) -> _Record:
    depths = range(old[f"{prefix}layers"])
    return _Record(
        layers=tuple(_Record(weights=old[f"{prefix}weights{i}"], biases=old[f"{prefix}biases{i}"]) for i in depths)
    )


def _encoder(old: Fields, prefix: str) -> _Record:
    has_network = old[f"{prefix}layers"] > 0
    return _Record(
        mean=old[f"{prefix}mean"],
        components=old[f"{prefix}components"],
        network=_perceptron(old, prefix) if has_network else None,
        embedding_length=32 if has_network else 0,
        steps=_VECTOR_STEPS,
    )


def _bank(old: Fields, prefix: str) -> _Record:
    graph = None
    if f"{prefix}index.entries" in old:
        names = {"edges": "edges", "rows": "origin", "entries": "entries", "shard_sizes": "shard_rows"}
        graph = _Record({name: old[f"{prefix}index.{old_name}"] for name, old_name in names.items()})
    targets = old[f"{prefix}targets"]
    return _Record(
        {name: old[prefix + name] for name in ("positions", "on_object", "voters", "views")},
        index=_Record(vectors=old[f"{prefix}index.vectors"], steps=_VECTOR_STEPS, graph=graph),
        targets=targets[..., :2].copy(),
        log_extents=targets[..., 2:].copy(),
        groups=old[f"{prefix}run"],
        examples=old[f"{prefix}example"],
    )
