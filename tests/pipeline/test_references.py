import numpy as np

from chainsdask.core.records import box_rows
from chainsdask.pipeline.references import open_boxes
from chainsdask.store.runs import StoredRun, write_listing
from tests.known_runs import KnownRun


def test_an_object_s_part_boxes_are_not_references(tmp_path):
    video = str(tmp_path / "street.mp4")
    whole, part = [10, 20, 80, 60], [15, 25, 20, 20]
    rows = box_rows(np.array([whole, part]), np.full(2, 0.9), labels=np.array([0, 1]))
    # This run has no name for the part's label, and so cannot write a table.
    run = KnownRun("objects", linked=False).write(tmp_path / "run", {video: [rows]}, finished=False)
    write_listing(run, StoredRun(run).sources, "", finished=True)
    assert open_boxes(run, [video]).fetcher(video, [0])()[0].tolist() == [whole]
