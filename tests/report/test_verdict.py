"""What train says in the end."""

import msgspec
import numpy as np
import pytest

from chainsdask.cli import main
from chainsdask.core import poses
from chainsdask.core.method import TrainingSet
from chainsdask.evaluation.points import error_summary
from chainsdask.report.verdict import verdict, verdict_text
from chainsdask.store.headers import ModelHeader
from chainsdask.training.crops import first_guess
from chainsdask.training.subjects import Subject
from chainsdask.training.survey import survey_of
from tests.support import SMALL_PARTS

PARTS = ["snout", "earL", "earR", "tail"]
MOUSE = np.array([40, 25 - 10j, 25 + 10j, -60])


class Frame:
    shape = (480, 640)


def header_for(rng, parts=PARTS, turn=np.pi, seen_tails=60, errors=(1, 2, 2, 3), settings=None, **chosen):
    """Of a model of 60 mice that are 100 px long, and face within `turn` of one way."""
    shapes = (MOUSE + rng.normal(0, 1, (60, 4, 2)) @ [1, 1j]) * np.exp(1j * rng.uniform(-turn, turn, (60, 1)))
    points = np.stack([shapes.real, shapes.imag], -1) + 200
    points[seen_tails:, 3] = np.nan
    subjects = [Subject(None, pose, None, group) for group, pose in enumerate(points)]
    training_set = TrainingSet([Frame], parts, [], mirror_order=poses.mirror_order(parts))
    guess = first_guess(subjects, training_set)
    errors = np.tile(np.array(errors, float), (15, 1))
    return ModelHeader(
        method="chains",
        finds="parts",
        names=parts,
        reference=None,
        several=False,
        settings=settings or {},
        chosen=guess.described(parts) | {"tolerance": 8.0, "refine": True} | chosen,
        validation=error_summary(parts, errors, errors <= 8),
        survey=survey_of(subjects, training_set, guess.mirror),
    )


def test_a_good_model_from_above(rng):
    said = verdict(header_for(rng))
    assert "2.0 px off, which is 2.0% of" in said["Accuracy"]
    assert (said["Weak parts"], said["Headings"]) == ("None.", "Any.")
    assert "0.4 to 2.5 times" in said["Sizes"]
    assert "swapping earL with earR" in said["Mirroring"]


def test_weak_parts_are_named_with_their_causes(rng):
    said = verdict(header_for(rng, seen_tails=6, errors=(30, 2, 2, 3)))
    assert said["Weak parts"] == "snout (0% right); tail (labelled in only 6 of 60 poses)"
    assert "show snout, tail" in said["Next"]


def test_narrow_labels_are_said_to_be_narrow(rng):
    header = header_for(rng, turn=np.radians(20), refine=False)
    assert header.survey.widest_turn == pytest.approx(19, abs=3)
    assert "rotation=180" in verdict(header)["Headings"]
    assert "only subjects of about the labelled size" in verdict(header)["Sizes"]


@pytest.mark.parametrize(
    ("case", "reason"),
    [
        ({"parts": ["snout", "earL", "other ear", "tail"]}, "what lies opposite earL"),
        ({"parts": ["snout", "ear1", "ear2", "tail"]}, "look unlike the labelled ones"),
        ({"settings": {"mirror": "no"}, "mirror": False}, "as you asked"),
        ({"mirror": False}, "did better without it"),
    ],
)
def test_it_says_why_it_does_not_mirror(rng, case, reason):
    assert reason in verdict(header_for(rng, **case))["Mirroring"]


def test_a_model_with_no_survey_has_its_table_alone(rng):
    text = verdict_text(msgspec.structs.replace(header_for(rng), survey=None))
    assert ("median px" in text, "Headings" in text) == (True, False)


def test_the_command_keeps_settings_behind_verbose(plain_model, data, capsys):
    settings = SMALL_PARTS | {"scale": 24, "rows": 6000}
    words = ["train", str(data / "alone-train.json"), "--out", str(plain_model.path), "--workers", "1"]
    words += [word for name, value in settings.items() for word in ("--set", f"{name}={value}")]
    assert main([*words, "--verbose"]) == 0
    printed = capsys.readouterr().out
    assert all(text in printed for text in ("stiffness", "A typical point is", "Next:"))
    assert "stiffness" not in verdict_text(plain_model.header)
