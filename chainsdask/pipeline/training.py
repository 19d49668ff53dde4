"""The course of a training, whatever the method: read the frames, fit, and publish the model."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import msgspec

from chainsdask.core import poses
from chainsdask.core.errors import UsageError
from chainsdask.core.labels import Labels
from chainsdask.core.method import Example, TrainingSet
from chainsdask.core.records import Frame
from chainsdask.core.storable import Packed
from chainsdask.io.outputs import Outputs
from chainsdask.io.tables import FAILURE_COLUMNS, csv_line, printable
from chainsdask.linking.gallery import learn_likeness
from chainsdask.pipeline.clusters.cluster import Where
from chainsdask.pipeline.examples import held_out, inspect
from chainsdask.pipeline.methods import fit
from chainsdask.pipeline.references import NO_BOXES, Boxes
from chainsdask.pipeline.runner import StoredRunner, digest_of
from chainsdask.pipeline.session import Session, writing
from chainsdask.store.bundles import StoredBundle
from chainsdask.store.folders import check_claim
from chainsdask.store.headers import ModelHeader, TrainedFrame
from chainsdask.store.models import ModelArrays, publish, trained_header
from chainsdask.store.runs import FAILURES

# The share of frames that two trainings must have in common, for the second to build on the first.
_FAMILIAR = 0.6
_LEARNED = ("reference", "chosen", "validation", "survey", "threshold", "plan")


@dataclasses.dataclass(frozen=True)
class TrainingRequest:
    """A train command that has been checked."""

    header: ModelHeader
    """What is known of the model before it is trained."""
    labels: Labels
    training_set: TrainingSet
    """With no examples yet."""
    reference: Boxes | str | None
    """Given boxes, a part's name, `FACE` or None."""
    holdout: float


def check_model_folder(folder: Path) -> None:
    """Refuse a folder that is not this training's to write."""
    if check_claim(folder, "model") or not (folder / FAILURES).exists():
        return
    earlier = trained_header(folder)
    is_as_written = earlier is not None and (folder / FAILURES).read_bytes() == _failures_table(earlier.failures)
    if not is_as_written and not Outputs().is_ours(folder / FAILURES):
        raise UsageError(
            f"{folder / FAILURES}: it has been edited, and training would replace it. To go on, give it another name"
        )


def train_into(folder: Path, request: TrainingRequest, where: Where) -> None:
    with writing("train", folder, "model", where, lambda: check_model_folder(folder)) as session:
        _train(request, session)


def _train(request: TrainingRequest, session: Session) -> None:
    inspected = inspect(request.labels, session)
    aside = held_out(list(inspected.examples), request.holdout) if request.holdout else set()
    examples = {frame: example for frame, example in inspected.examples.items() if frame not in aside}
    if aside:
        session.progress.say(f"holding out {len(aside)} of {len(inspected.examples)} frames")
    if isinstance(request.reference, Boxes):
        examples = _with_boxes(examples, request.reference, session)
    anchor = request.reference if isinstance(request.reference, str) else None
    training_set = dataclasses.replace(request.training_set, examples=list(examples.values()))
    header = msgspec.structs.replace(
        request.header,
        identity=digest_of((training_set, anchor)),
        way=digest_of((request.training_set, anchor, request.header.reference)),
        trained_on=[inspected.identities[frame] for frame in examples],
        held_out=sorted(aside),
        failures=[(frame.source, frame.number, reason) for frame, reason in inspected.failures.items()],
    )
    earlier = trained_header(session.folder)
    if earlier and earlier.identity == header.identity and StoredBundle(session.folder / earlier.arrays).is_whole():
        session.progress.say("this model is already trained on these labels")
        learned = {name: getattr(earlier, name) for name in _LEARNED}
        arrays = StoredBundle(session.folder / earlier.arrays)
        _publish(msgspec.structs.replace(header, **learned), arrays, None, session)
        return
    if earlier and earlier.way == header.way and _are_mostly_the_same(earlier.trained_on, header.trained_on):
        training_set = dataclasses.replace(training_set, earlier=earlier.plan)
    with StoredRunner(session) as runner:
        fitted = fit(training_set, anchor, runner)
    trained = fitted.trained
    (likeness,) = runner.map("learn looks", learn_likeness, [(training_set.examples, bool(training_set.parts))])
    whole = ModelArrays(trained.model, fitted.finder, Packed.of(likeness))
    (arrays,) = runner.store("store the model", _whole, [(whole,)])
    chosen = {"reference": fitted.reference} if fitted.reference else {}
    header = msgspec.structs.replace(
        header,
        # The frames with several individuals may all have been held out, or be unreadable.
        reference=None if header.reference == "found" and not fitted.finder else header.reference,
        chosen=chosen | dict(trained.chosen),
        validation=dict(trained.validation),
        survey=trained.survey,
        threshold=trained.threshold,
        plan=dict(trained.plan),
    )
    _publish(header, arrays, runner.kept, session)


def _publish(header: ModelHeader, arrays: StoredBundle, features: set[Path] | None, session: Session) -> None:
    check_model_folder(session.folder)
    session.progress.check()
    (session.folder / FAILURES).unlink(missing_ok=True)
    with Outputs() as outputs:
        outputs.draft(session.folder / FAILURES).write_bytes(_failures_table(header.failures))
    publish(session.folder, arrays, header, features)


def _failures_table(failures: Sequence[tuple[str, int, str]]) -> bytes:
    return printable("".join(csv_line(*row) for row in [FAILURE_COLUMNS, *failures])).encode()


def _are_mostly_the_same(earlier: Sequence[TrainedFrame], later: Sequence[TrainedFrame]) -> bool:
    old, new = ({frame.picture for frame in frames} for frames in (earlier, later))
    return len(old & new) >= _FAMILIAR * max(len(old), len(new))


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


def _whole(arrays: ModelArrays) -> ModelArrays:
    return arrays
