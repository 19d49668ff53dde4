"""Whether scores mean what they say, and what `detect --link` does to real video."""

import shutil

import numpy as np
from common import model_of, parser, row, table
from sklearn.metrics import roc_auc_score

import chainsdask
from chainsdask.core.method import Scan
from chainsdask.core.records import points_of
from chainsdask.io.frames import read_frame
from chainsdask.io.labels import read_labels
from chainsdask.pipeline.clusters.tasks import call


def model_for(options, name):
    faces = options.data / name / "faces.json"
    return model_of(options, name, options.data / name / "train.json", reference=faces if faces.exists() else None)


def outcomes(options, name):
    """The parts, and for each test frame and part, its score, whether it is right, and whether it is visible."""
    model = model_for(options, name)
    faces = options.data / name / "faces.json"
    boxed = read_labels([faces]).frames if faces.exists() else {}
    found = []
    for frame, (truth, *_) in read_labels([options.data / name / "test.json"]).frames.items():
        rows = call(model.rows, (read_frame(frame), np.array([boxed[frame][0].box]) if boxed else None, Scan()))
        errors = np.linalg.norm(points_of(rows) - truth.points, axis=1)
        found.append([rows["score"], errors <= rows["tolerance"], np.isfinite(truth.points).all(1)])
    return model.names, *np.swapaxes(found, 0, 1)


def calibration_error(scores, right):
    bins = np.minimum(scores.ravel() * 10, 9).astype(int)
    return float(np.abs(np.bincount(bins, (scores - right).ravel())).sum() / scores.size)


def scores(options):
    table("set", "calibration error, all parts", "wrists alone", "AUC of hits, each wrist")
    for name in ("youtube-pose", "buffy"):
        parts, given, right, _ = outcomes(options, name)
        wrists = [i for i, part in enumerate(parts) if "wrist" in part]
        areas = ", ".join(f"{roc_auc_score(right[:, i], given[:, i]):.2f}" for i in wrists)
        row(name, calibration_error(given, right), calibration_error(given[:, wrists], right[:, wrists]), areas)
    parts, given, _, seen = outcomes(options, "mirror-mouse")
    table("mirror-mouse", "frames hidden", "AUC of visible against hidden")
    for i in np.flatnonzero(seen.mean(0) < 0.8):
        row(parts[i], int((seen[:, i] == 0).sum()), roc_auc_score(seen[:, i], given[:, i]))


def covered_auc(model, labels):
    """Of parts' scores in plain frames, against their scores under a square from elsewhere, four tolerances wide."""
    rng = np.random.default_rng(0)
    half = round(2 * model.chosen["tolerance"])
    plain, hidden = [], []
    for frame, (truth, *_) in read_labels([labels]).frames.items():
        image = read_frame(frame)
        scores = call(model.rows, (image, None, Scan()))["score"]
        for part in rng.permutation(np.flatnonzero(np.isfinite(truth.points).all(1)))[:2]:
            (left, top), (right, bottom) = np.maximum(truth.points[part] + [[-half], [half]], 0).astype(int)
            elsewhere = np.roll(image, (image.shape[0] // 2, image.shape[1] // 3), (0, 1))
            changed = image.copy()
            changed[top:bottom, left:right] = elsewhere[top:bottom, left:right]
            plain.append(scores[part])
            hidden.append(call(model.rows, (changed, None, Scan()))["score"][part])
    return roc_auc_score([True] * len(plain) + [False] * len(hidden), plain + hidden)


def covered(options):
    table("set", "AUC of plain parts against covered ones")
    for name in ("openfield", "lips", "mirror-mouse"):
        row(name, covered_auc(model_for(options, name), options.data / name / "test.json"))


def link(options):
    """A jump is over three tolerances from both its neighbours in time, which are within one of each other."""
    table("video", "points", "one-frame jumps", "with --link")
    for name in ("openfield", "mirror-mouse"):
        model = model_for(options, name)
        video = next(options.data.glob(f"{name}/videos/*.mp4"))
        jumps = []
        for linked in (False, True):
            shutil.rmtree(options.work / "run", ignore_errors=True)
            rows = chainsdask.detect(model, video, options.work / "run", link=linked, quiet=True).table()
            path = (rows["x"] + 1j * rows["y"]).to_numpy().reshape(-1, len(model.names)) / model.chosen["tolerance"]
            steps = np.abs(np.diff(path, axis=0))
            is_far_from_both = np.minimum(steps[1:], steps[:-1]) > 3
            comes_back = np.abs(path[2:] - path[:-2]) < 1
            jumps.append(int((is_far_from_both & comes_back).sum()))
        row(name, path.size, *jumps)


if __name__ == "__main__":
    sections = {section.__name__: section for section in (scores, covered, link)}
    given = parser(__doc__, list(sections)).parse_args()
    for name in given.only:
        sections[name](given)
