import io
import pickle

import numpy as np
import pytest

from chainsdask.pipeline.runner import StoredRunner

# A pose, a tree of springs or a blank template is smaller than this. An encoder or a bank is larger.
MOST_BYTES = 8192


class ArrayRefuser(pickle.Pickler):
    def reducer_override(self, value):
        assert not isinstance(value, np.ndarray) or value.nbytes <= MOST_BYTES, f"a task carries {value.shape}"
        return NotImplemented


@pytest.fixture(autouse=True)
def tasks_carry_references_and_not_models(monkeypatch):
    """Checked for every task of every training that these tests do on a cluster."""
    run = StoredRunner.map

    def checked(runner, stage, task, jobs, keep=False):
        ArrayRefuser(io.BytesIO()).dump(jobs)
        return run(runner, stage, task, jobs, keep)

    monkeypatch.setattr(StoredRunner, "map", checked)
