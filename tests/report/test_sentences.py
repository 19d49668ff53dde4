"""The sentences of the report's verdict, and of the methods paragraph."""

from chainsdask.measures.smoothing import Smoothing
from chainsdask.report.assessment import verdict_of
from chainsdask.report.methods import Method, Used, methods_paragraph
from tests.known_runs import KnownRun


def test_labels_that_show_no_object_give_no_accuracy():
    figures = {"frames": 5, "objects": 0, "individuals": 0, "missed": 0, "extra": 2}
    verdict = verdict_of([], KnownRun("objects").header(), figures)
    assert verdict.sentences == ["Of 0 labelled individuals it misses 0, and it finds 2 extra."]


def test_nearness_is_given_in_each_unit_that_was_used():
    used = [Used(unit, 1, 10, min_move=0, still_speed=1, corrections=0) for unit in ("px", "cm")]
    method = Method(KnownRun().header(), Smoothing(), None, 5, {}, {}, has_zones=False, has_outline=False, used=used)
    assert "within 5 cm or 5 px of each other" in methods_paragraph(method).replace("\n", " ")
