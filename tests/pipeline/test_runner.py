import dataclasses
import os
import time
from pathlib import Path

from chainsdask.core import jit
from chainsdask.core.storable import Record
from chainsdask.pipeline.clusters.cluster import Cluster
from chainsdask.pipeline.progress import Progress
from chainsdask.pipeline.runner import StoredRunner
from chainsdask.pipeline.session import Session


@dataclasses.dataclass(frozen=True)
class Seen(Record):
    warm_ups: int


def warm_up():
    time.sleep(0.5)
    (Path(os.environ["WARM_UPS"]) / str(os.getpid())).touch()


@jit.slow_to_compile("nothing", warm_up)
def count_warm_ups(folder) -> Seen:
    return Seen(len(os.listdir(folder)))


def test_compiling_starts_early_is_waited_for_and_is_done_once(tmp_path, monkeypatch):
    (tmp_path / "warm").mkdir()
    monkeypatch.setenv("WARM_UPS", str(tmp_path / "warm"))
    monkeypatch.setattr(jit, "compiled_mark", lambda name: tmp_path / "mark")
    for attempt in ("first", "second"):
        (tmp_path / attempt).mkdir()
        with (
            Progress("train", None, True) as progress,
            StoredRunner(Session(tmp_path / attempt, progress, Cluster(tmp_path, workers=2))) as runner,
        ):
            runner.compile_meanwhile(count_warm_ups)
            (seen,) = runner.map("count", count_warm_ups, [(tmp_path / "warm",)])
        assert seen.warm_ups == 1
