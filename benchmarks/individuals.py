"""What each stage of a model of several individuals gains, on a set's test frames."""

from unittest import mock

import numpy as np
from common import errors_of, model_of, parser, row, table

from chainsdask.chains.individuals.neighbours import distinct
from chainsdask.chains.keypoints.rows import chosen_pose
from chainsdask.core import poses
from chainsdask.core.method import Scan
from chainsdask.core.sequences import evenly
from chainsdask.io.frames import read_frame
from chainsdask.io.labels import read_labels
from chainsdask.pipeline.clusters.tasks import call

FRAMES = 60
# In lengths: a part with another animal's part this near is contested.
CONTESTED = 0.2


def answers(detector, image):
    """The same individuals' (n, parts, 2) poses, under each way of placing their parts."""
    threshold = detector.finder.threshold
    usual = detector.individuals(image, Scan())
    with mock.patch.object(detector, "_needs_chains", return_value=True):
        apart = [one for one in distinct(detector.proposals(image, Scan())) if one.presence >= threshold]
    return {
        "chains alone": [chosen_pose(one.chain_rows).points for one in apart],
        "refiner alone": [detector.refiner.answer(None, one.sightings).points for one in apart],
        "both, always": [one.pose.points for one in apart],
        "the default": [one.pose.points for one in usual],
    }


def is_contested(truths, lengths):
    gaps = np.linalg.norm(truths[:, :, None, None] - truths, axis=-1)
    gaps[np.arange(len(truths)), :, np.arange(len(truths))] = np.inf
    return np.nan_to_num(gaps, nan=np.inf).min((2, 3)) < CONTESTED * lengths[:, None]


def gains(options, name):
    detector = model_of(options, name, options.data / name / "train.json").detector
    errors, tolerances, contested = {}, [], []
    for frame, instances in evenly(list(read_labels([options.data / name / "test.json"]).frames.items()), FRAMES):
        truths = np.array(poses.posed(instances))
        lengths = np.nanmax(poses.distances(truths), (1, 2))
        tolerances.append(lengths[:, None] / 10)
        contested.append(is_contested(truths, lengths))
        for way, found in call(answers, (detector, read_frame(frame))).items():
            errors.setdefault(way, []).append(errors_of(truths, found))
    tolerances, contested = np.vstack(tolerances), np.vstack(contested)
    table(name, "found", f"of the {contested.sum()} contested parts", "median px")
    for way, some in errors.items():
        stacked = np.vstack(some)
        is_found = stacked <= tolerances
        row(way, is_found[~np.isnan(stacked)].mean(), is_found[contested].mean(), float(np.nanmedian(stacked)))


if __name__ == "__main__":
    given = parser(__doc__, ["bees", "flies", "fly-legs"]).parse_args()
    for chosen in given.only:
        gains(given, chosen)
