"""Drawn data, and small models trained on it, shared by all the tests."""

import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import chainsdask
from chainsdask.io.video import write_video
from chainsdask.pipeline.clusters.cluster import Cluster
from chainsdask.training import synthetic
from tests.support import SMALL_OBJECTS, SMALL_PARTS

settings.register_profile(
    "quick", max_examples=60, deadline=None, derandomize=True, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")

BUILD_A_SHARD = """
import numpy as np
from chainsdask.index.shards import VectorChunk, index_chunks
from chainsdask.core.method import InlineRunner
index_chunks([VectorChunk(np.random.default_rng(0).integers(-40, 40, (3000, 64), np.int8))], InlineRunner(), 2000)
"""


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: "compiled_shards" in item.fixturenames)


@pytest.fixture(scope="session", autouse=True)
def compiling(request):
    """pynndescent takes minutes to compile. It does so in idle time, and the tests that need it come last."""
    needed = any("compiled_shards" in item.fixturenames for item in request.session.items)
    with subprocess.Popen([sys.executable, "-c", BUILD_A_SHARD * needed], preexec_fn=lambda: os.nice(19)) as process:
        yield process
        process.kill()


@pytest.fixture(scope="session")
def compiled_shards(compiling):
    assert compiling.wait() == 0


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("data"), np.random.default_rng(1)
    for name, count in (("train", 60), ("test", 20)):
        synthetic.save_scenes([synthetic.people(rng) for _ in range(count)], folder / f"people-{name}.json")
        synthetic.save_scenes([synthetic.people(rng, decoys=0) for _ in range(count)], folder / f"alone-{name}.json")
        synthetic.save_scenes([synthetic.objects(rng) for _ in range(count * 2 // 3)], folder / f"objects-{name}.json")
    return folder


@pytest.fixture(scope="session")
def where(tmp_path_factory):
    """One real cluster, for the tests that are not about starting one."""
    with Cluster(tmp_path_factory.mktemp("cluster"), workers=2) as cluster:
        yield {"cluster": cluster, "quiet": True}


@pytest.fixture(scope="session")
def chains_model(data, where):
    labels = data / "people-train.json"
    return chainsdask.train(
        labels, data / "chains-model", reference=labels, settings=SMALL_PARTS | {"radius": 4.3}, **where
    )


@pytest.fixture(scope="session")
def plain_model(data, where):
    """Parts with no reference."""
    return chainsdask.train(
        data / "alone-train.json", data / "plain-model", settings=SMALL_PARTS | {"scale": 24, "rows": 6000}, **where
    )


@pytest.fixture(scope="session")
def object_model(data, where):
    return chainsdask.train(data / "objects-train.json", data / "object-model", settings=SMALL_OBJECTS, **where)


@pytest.fixture(scope="session")
def object_run(data, object_model, where):
    return chainsdask.detect(object_model, data / "objects-test.json", data / "object-run", **where)


@pytest.fixture(scope="session")
def film(data):
    """A video of 600 frames, which is three batches, and the true poses."""
    rng = np.random.default_rng(2)
    scenes = [synthetic.people(rng, decoys=0) for _ in range(30)] * 20
    write_video(data / "film.mp4", (scene.image for scene in scenes), 25, (240, 240))
    return data / "film.mp4", np.array([scene.poses[0] for scene in scenes])


@pytest.fixture(scope="session")
def film_run(data, plain_model, film, where):
    return chainsdask.detect(plain_model, film[0], data / "film-run", **where)
