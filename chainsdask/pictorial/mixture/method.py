"""The tree method: a pictorial structure on labelled keypoints."""

import dataclasses
from collections.abc import Sequence
from typing import Annotated, Any, Literal

import numpy as np
from msgspec import Meta

from chainsdask.core.method import Bundle, TaskRunner, Trained, TrainingSet, gathered, stacked_of, under
from chainsdask.core.sequences import batches, evenly
from chainsdask.core.settings import fields_among, given_settings
from chainsdask.core.storable import Packed
from chainsdask.evaluation.points import error_summary
from chainsdask.pictorial.mixture.detector import TreeDetector
from chainsdask.pictorial.mixture.examples import copied_poses, fit_node, gather_windows
from chainsdask.pictorial.mixture.structure import fit_springs, nodes_of, plan_nodes
from chainsdask.training.calibration import fit_part_curve
from chainsdask.training.crops import CropConfig, CropSettings, first_guess, fixed_crop
from chainsdask.training.subjects import Subject, error_losses, placed, split_subjects, subjects_of

_WEIGHTS = (6.0, 12.0, 24.0)
_VIEWS_A_ROUND, _MINING_ROUNDS = 800, 2
_MOST_HELD = 120


@dataclasses.dataclass(frozen=True)
class Settings(CropSettings):
    structure: Literal["spanning", "star"] = "spanning"
    types: Annotated[int, Meta(ge=1, le=24)] | None = None
    """Appearance types for each node."""
    weight: Annotated[float, Meta(gt=0)] | None = None
    """Of the filters' scores, against the springs."""
    views: Annotated[int, Meta(ge=32, le=2000)] = _VIEWS_A_ROUND
    """Training copies in each round of mining."""


def check(lesson: TrainingSet) -> dict[str, Any]:
    return fixed_crop(given_settings(Settings, lesson.settings), lesson)


def load(model: Packed) -> TreeDetector:
    return TreeDetector(model.fields)


def train(lesson: TrainingSet, runner: TaskRunner) -> Trained:
    given, subjects = check(lesson), subjects_of(lesson.examples, len(lesson.parts))
    fitted, held = split_subjects(subjects)
    guess = first_guess(subjects, lesson)
    # HOG's cells are finer than SIFT's bins, so with no reference the unit is longer.
    guess = guess if guess.radius else dataclasses.replace(guess, scale=round(1.5 * guess.scale, 1))
    framing = guess.changed(fields_among(CropConfig, given))
    types, tolerance = given.get("types", 12 if framing.rotation > 90 else 10), given.get("tolerance", guess.tolerance)
    shapes = placed([subject for subject in subjects if np.isfinite(subject.points).any()]) / framing.scale
    arrays = plan_nodes(shapes, given["structure"] == "star", framing.radius is not None)
    arrays["framing"] = dataclasses.asdict(framing)
    arrays |= runner.map("fit springs", _springs, [(evenly(fitted, given["views"]), framing, arrays, types)])[0]
    windows: list[Bundle] = []

    def learn_from(some: Sequence[Subject], views: int, turn: int) -> dict[str, Any]:
        entries = evenly(list(enumerate(some)), max(views // 2, 1))
        copies = max(round(views / len(entries)), 2)
        jobs = [(batch, framing, copies, arrays, turn) for batch in batches(entries, max(64 // copies, 1))]
        windows.extend(runner.map("gather windows", gather_windows, jobs))
        fits = [(node, windows, types) for node in range(len(arrays["parents"]))]
        nodes = runner.map("fit filters", fit_node, fits)
        (joined,) = runner.map("fit filters", _joined, [(nodes,)])
        return {key.removeprefix("own."): value for key, value in under("own", joined).items()}

    for turn in range(_MINING_ROUNDS + 1):
        arrays |= learn_from(fitted, given["views"], turn)
    weights = [given["weight"]] if "weight" in given else _WEIGHTS
    jobs = [(some, arrays, weights) for some in batches(evenly(held, _MOST_HELD), 8)]
    trials = runner.map("validate", _validate, jobs)
    (report,) = runner.map("calibrate scores", _assess, [(trials, tolerance, lesson.parts)])
    arrays |= learn_from(held, given["views"] * len(held) // len(fitted), _MINING_ROUNDS + 1)
    picked = {"weight": weights[report["choice"]], "tolerance": tolerance}
    chosen = framing.described(lesson.parts) | {"structure": given["structure"], "types": types} | picked
    return Trained(Packed(arrays | picked | {"curve": report["curve"]}), chosen, report["validation"])


def _springs(subjects: Sequence[Subject], framing: CropConfig, arrays: Bundle, types: int) -> Bundle:
    copies = copied_poses(subjects, framing, max(2000 // len(subjects), 2))
    return fit_springs(nodes_of(copies, arrays["blends"]), arrays["parents"], types)


def _joined(nodes: Sequence[Bundle]) -> Bundle:
    return {key: np.array([node[key] for node in nodes]) for key in ("filters", "biases")}


def _validate(subjects: Sequence[Subject], arrays: Bundle, weights: Sequence[float]) -> Bundle:
    detector, errors, cues = TreeDetector(gathered(arrays)), [], []
    for subject in subjects:
        view, scores = detector.appearance(subject.read(), subject.reference)
        tried = [detector.place(view, scores, subject.reference, weight) for weight in weights]
        parts = len(subject.points)
        points = np.nan_to_num([one.points[:parts] for one in tried], nan=1e9)
        errors.append(np.linalg.norm(points - subject.points, axis=-1))
        cues.append([one.cues[:parts] for one in tried])
    return {
        "errors": np.array(errors),
        "cues": np.array(cues),
        "rulers": np.array([subject.reference_width for subject in subjects]),
    }


def _assess(trials: Sequence[Bundle], tolerance: float, parts: Sequence[str]) -> Bundle:
    errors, cues, rulers = (stacked_of(trials, key).whole() for key in ("errors", "cues", "rulers"))
    relative = errors / (rulers[:, None, None] * tolerance)
    choice = int(error_losses(relative).sum(0).argmin())
    right = relative[:, choice] <= 1
    curve = fit_part_curve(cues[:, choice], right, empty=(-1.2, -1.2))
    return {"choice": choice, "curve": curve, "validation": error_summary(parts, errors[:, choice], right)}
