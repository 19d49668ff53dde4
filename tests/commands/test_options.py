"""Each option is defined once, and one that does not apply is refused, by a job's check too."""

import inspect
import re
import shutil
from pathlib import Path

import pytest

import chainsdask
from chainsdask import UsageError
from chainsdask.cli import main
from chainsdask.commands import SUMMARIES
from chainsdask.commands.options import Computing, fields_of

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize("name", SUMMARIES)
def test_the_manual_and_the_help_list_a_function_s_options(name, capsys):
    function = getattr(chainsdask, name)
    with pytest.raises(SystemExit):
        main([name, "--help"])
    shown = capsys.readouterr().out
    for field in fields_of(function.options):
        flag = "--set" if field.name == "settings" else "--" + field.name.replace("_", "-")
        assert (field.option.metavar if field.option.positional else flag) in shown
    documented = re.search(rf"`{name}\((.*?)\)`", (DOCS / "python.md").read_text())[1].replace("*, ", "").split(", ")
    assert documented == [one for one in inspect.signature(function).parameters if one not in Computing.__annotations__]


PARTS = '[train]\nlabels = "alone-train.json"\nout = "job/model"\n[detect]\ninputs = "alone-test"\nout = "job/run"\n'
HOG = PARTS.replace("alone", "objects").replace("[train]", '[train]\nmethod = "hog"')


@pytest.mark.parametrize(
    ("job", "message"),
    [
        (PARTS + "part_boxes = true", "--part-boxes is for dpm"),
        (HOG + "part_boxes = true", "--part-boxes is for dpm"),
        (PARTS + "stride = 4", "--stride is for models of whole objects"),
        (PARTS + "sizes = [20, 40]", "--sizes is for models of whole objects"),
        (PARTS + "scale_step = 1.2", "--scale-step is for models of whole objects"),
        (HOG + "stride = 3", "a divisor or a multiple of 8"),
        (PARTS + "link = true", "all still images"),
        (PARTS + 'reference = "alone-test.json"', "cannot use one"),
        (PARTS.replace("[detect]", 'reference = "alone-train.json"\n[detect]'), "needs them"),
        (PARTS + '[evaluate]\nlabels = "objects-test.json"', "the labels have no keypoints"),
        (PARTS + '[evaluate]\nlabels = "people-test.json"', "none of its labelled frames is in the run"),
        (PARTS + '[[export]]\nformat = "csv"\nout = "job/a.csv"\nlabels = "alone-test.json"', "format has none"),
        (PARTS + '[[export]]\nformat = "csv"\nout = "job/a.csv"\nsource = "*.avi"', "no source matches"),
        (PARTS + '[[export]]\nformat = "coco"\nout = "alone-train.json"', "holds labels"),
        (PARTS + '[report]\nout = "alone-train.json/report.html"', "needs a folder there"),
        (PARTS + "dry_run = true", "unknown field `dry_run`"),
    ],
    ids=lambda value: "job" if "\n" in value else value,
)
def test_a_job_that_would_fail_after_training_is_refused_before(data, job, message):
    (data / "late.toml").write_text(job)
    with pytest.raises(UsageError, match=f"late.toml.*{message}"):
        chainsdask.run(data / "late.toml")
    assert not (data / "job").exists()


def test_the_commands_refuse_the_same(data, plain_model, object_model, where, tmp_path):
    with pytest.raises(UsageError, match="--part-boxes is for dpm"):
        chainsdask.detect(plain_model, data / "alone-test", tmp_path / "run", part_boxes=True, **where)
    with pytest.raises(UsageError, match="--part is for"):
        chainsdask.explain(object_model, data / "objects-test/0000.png", tmp_path / "why.png", part="cart")
    assert list(tmp_path.iterdir()) == []
    shutil.copy(data / "alone-test/0000.png", tmp_path)
    with pytest.raises(UsageError, match="all still images"):
        chainsdask.detect(plain_model, tmp_path, tmp_path / "run", link=True, **where)
