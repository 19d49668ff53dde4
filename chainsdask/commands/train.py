"""The train command."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Unpack

from chainsdask.core import poses
from chainsdask.core.catalogue import FACE, NETWORK, SIFT
from chainsdask.core.errors import UsageError
from chainsdask.core.labels import Labels
from chainsdask.core.method import Bundle, Example, TrainingSet, under
from chainsdask.core.records import Frame
from chainsdask.io.labels import read_labels
from chainsdask.io.paths import StrPath, as_paths
from chainsdask.io.tables import FAILURE_COLUMNS, csv_line, open_text
from chainsdask.pipeline.clusters.cluster import Where
from chainsdask.pipeline.examples import held_out, inspect
from chainsdask.pipeline.methods import fit, training_set_for
from chainsdask.pipeline.model import Model
from chainsdask.pipeline.references import NO_BOXES, Boxes, open_boxes
from chainsdask.pipeline.runner import StoredRunner, digest_of
from chainsdask.pipeline.session import Session, writing
from chainsdask.store.bundles import StoredBundle
from chainsdask.store.folders import read_header, replacing
from chainsdask.store.models import publish

# The share of frames that two trainings must have in common, for the second to build on the first.
_FAMILIAR = 0.6


@dataclasses.dataclass(frozen=True)
class Request:
    """A train command that has been checked. `reference` is given boxes, a part's name, `FACE` or None."""

    files: Sequence[Path]
    labels: Labels
    lesson: TrainingSet
    reference: Boxes | str | None
    holdout: float


def train(
    labels: StrPath | Sequence[StrPath],
    out: StrPath,
    *,
    method: str = "chains",
    reference: StrPath | None = None,
    descriptor: str | None = None,
    preset: str | None = None,
    holdout: float = 0.0,
    settings: Mapping[str, Any] | None = None,
    **where: Unpack[Where],
) -> Model:
    """Train a model on labelled frames, and store it in the folder `out`.

    Keypoints train a part detector, and boxes an object detector. `reference` says where chains start: a label file or
    an object run with boxes, a labelled part's name, or "face". `holdout` is a share of the frames to keep aside, and
    `settings` fixes choices that validation would otherwise make. The `descriptor` "network" adds a pretrained
    backbone's features. Calling again resumes, and with a few more frames it reuses the stored features.
    """
    request = check_training(labels, method, reference, descriptor, preset, holdout, settings)
    with writing("train", Path(out).absolute(), "model", where, accept=lambda header: None) as session:
        _train(request, session)
    return Model(out)


def check_training(
    files: StrPath | Sequence[StrPath],
    method: str,
    reference: StrPath | None,
    descriptor: str | None,
    preset: str | None,
    holdout: float,
    settings: Mapping[str, Any] | None,
) -> Request:
    paths = as_paths(files)
    if not 0 <= holdout < 1:
        raise UsageError(f"--holdout {holdout}: give a share from 0 up to 1, such as 0.2")
    labels, named = read_labels(paths), ", ".join(map(str, paths))
    if not any(one.box or one.points is not None for instances in labels.frames.values() for one in instances):
        raise UsageError(f"{named}: nothing is labelled there")
    lesson = training_set_for(labels, named, method, preset, descriptor or SIFT, settings or {})
    parts = list(lesson.parts)
    return Request(
        paths, dataclasses.replace(labels, parts=parts), lesson, _reference(reference, labels, parts), holdout
    )


def _reference(given: StrPath | None, labels: Labels, parts: Sequence[str]) -> Boxes | str | None:
    if given is None:
        return None
    if not parts:
        raise UsageError("--reference is for finding parts, and this would find whole objects")
    if str(given) in (*parts, FACE):
        return str(given)
    if not os.path.exists(given):
        raise UsageError(f"--reference {given}: not a file, not {FACE!r}, and not one of the parts: {', '.join(parts)}")
    return open_boxes(given, [frame.source for frame in labels.frames])


def _train(request: Request, session: Session) -> None:
    inspected, say = inspect(request.labels, session), session.progress.say
    aside = held_out(list(inspected.examples), request.holdout) if request.holdout else set()
    examples = {frame: example for frame, example in inspected.examples.items() if frame not in aside}
    if aside:
        say(f"holding out {len(aside)} of {len(inspected.examples)} frames")
    reference = request.reference
    if isinstance(reference, Boxes):
        examples = _with_boxes(examples, reference, session)
    lesson = dataclasses.replace(request.lesson, examples=list(examples.values()))
    identity = digest_of((lesson, reference if isinstance(reference, str) else None, inspected.failures, sorted(aside)))
    before = read_header(session.folder, "model")
    if before.get("identity") == identity and StoredBundle(session.folder / before["arrays"]).is_whole():
        say("this model is already trained on these labels")
        return
    way = digest_of((request.lesson, reference if isinstance(reference, str) else reference is None))
    known = {Frame(source, number) for source, number, _ in before.get("trained_on", [])}
    if before.get("way") == way and len(known & examples.keys()) >= _FAMILIAR * max(len(known), len(examples)):
        lesson = dataclasses.replace(lesson, earlier=before["plan"])
    runner = StoredRunner(session)
    fitted, crowded = fit(lesson, reference if isinstance(reference, str) else None, runner), lesson.has_several
    trained, reference = fitted.trained, fitted.reference or reference
    both = under("detector", trained.model.fields) | under("finder", fitted.finder.fields if fitted.finder else {})
    arrays: Any = runner.map("store the model", _whole, [(both,)])[0]
    failures = [(frame.source, frame.number, reason) for frame, reason in inspected.failures]
    header = {
        "identity": identity,
        "way": way,
        "plan": trained.plan,
        "method": lesson.method,
        "preset": lesson.preset,
        "descriptor": NETWORK if lesson.backbone else SIFT,
        "finds": "parts" if lesson.parts else "objects",
        "names": list(lesson.parts or lesson.classes),
        "reference": None if reference is None else "boxes" if isinstance(reference, Boxes) else "found",
        "several": crowded,
        "settings": dict(lesson.settings),
        "chosen": ({"reference": reference} if isinstance(reference, str) else {}) | dict(trained.chosen),
        "validation": trained.validation,
        "threshold": trained.threshold,
        "labels": [str(path.absolute()) for path in request.files],
        "trained_on": [[*frame, inspected.content_ids[frame]] for frame in examples],
        "held_out": sorted(aside),
        "skipped_rows": len(request.labels.unlabelled),
        "failures": failures,
    }
    with replacing(session.folder / "failures.csv") as draft, open_text(draft) as file:
        file.writelines(csv_line(*row) for row in [FAILURE_COLUMNS, *failures])
    publish(session.folder, arrays, header, runner.kept, session.progress.check)


def _with_boxes(examples: dict[Frame, Example], boxes: Boxes, session: Session) -> dict[Frame, Example]:
    kept = {}
    for frame, example in examples.items():
        references = boxes.fetcher(frame.source, [frame.number])().get(frame.number, NO_BOXES)
        if poses.pair_with_references(poses.posed(example.instances), references):
            kept[frame] = dataclasses.replace(example, references=references)
    if not kept:
        raise UsageError("no labelled frame has a reference box near its parts")
    if len(kept) < len(examples):
        session.progress.say(
            f"note: {len(examples) - len(kept)} labelled frames have no reference box, and are left out"
        )
    return kept


def _whole(arrays: Bundle) -> Bundle:
    return arrays
