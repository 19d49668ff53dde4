"""Whether scores mean what they say, and what following and linking do to real video."""

import numpy as np
from common import fresh_run, model_of, parser, row, table
from sklearn.metrics import roc_auc_score

import chainsdask
from chainsdask.core import poses
from chainsdask.core.method import Scan
from chainsdask.core.records import points_of
from chainsdask.core.sequences import evenly
from chainsdask.features.views import View
from chainsdask.io.frames import read_frame
from chainsdask.io.labels import read_labels
from chainsdask.pipeline.clusters.tasks import call


def model_for(options, name):
    faces = options.data / name / "faces.json"
    labels = options.data / name / "train.json"
    if faces.exists():
        return model_of(options, f"{name}-reference-faces.json", labels, reference=faces)
    return model_of(options, name, labels)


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


def unfamiliar(options):
    """Each model of one subject, on frames of the other sets."""
    names = ("openfield", "treadmill", "pupil", "lips", "mirror-mouse")
    frames = {
        name: evenly(list(read_labels([options.data / name / "test.json"]).frames), 3)
        for name in (*names, "bees", "raccoon")
    }
    table("model", "other sets' frames", "their points that score 0.6 or more")
    for name in names:
        model = model_for(options, name)
        others = [frame for other in frames.keys() - {name} for frame in frames[other]]
        given = np.array([call(model.rows, (read_frame(frame), None, Scan()))["score"] for frame in others])
        row(name, len(others), float((given >= 0.6).mean()))


def following(options):
    """Labelled frames of one subject are stills, so each ends a made-up clip in which the picture drifts into place."""
    table("set", "mean px, each frame alone", "followed")
    for name in ("openfield", "mirror-mouse", "treadmill", "pupil", "lips"):
        model, rng = model_for(options, name), np.random.default_rng(0)
        errors = []
        for frame, (truth, *_) in read_labels([options.data / name / "test.json"]).frames.items():
            image, follower = read_frame(frame), model.follower()
            step = rng.normal(0, 0.03 * np.nanmax(poses.distances(truth.points[None])), 2)
            for lag in (2, 1, 0):
                shown = View(np.column_stack([np.eye(2), lag * step]), image.shape[1::-1]).render(image)
                followed = call(model.rows, (shown, None, Scan(), follower))
            alone = call(model.rows, (image, None, Scan()))
            errors.append([np.linalg.norm(points_of(rows) - truth.points, axis=1) for rows in (alone, followed)])
        row(name, *np.nanmean(errors, (0, 2)).tolist())
    table("set", "median px, each frame alone", "followed", "within the tolerance, alone", "followed")
    for name in ("flies", "fly-legs"):
        figures = []
        labels = options.data / name / "test.json"
        for linked in (False, True):
            run = chainsdask.detect(model_for(options, name), labels, fresh_run(options), link=linked, quiet=True)
            figures.append(chainsdask.evaluate(run.path, labels, quiet=True)["unseen"])
        row(name, *(one[key] for key in ("median_px", "pck") for one in figures))


def link(options):
    """A jump is over three tolerances from both its neighbours in time, which are within one of each other."""
    table("video", "points", "one-frame jumps", "with --link")
    for name in ("openfield", "mirror-mouse"):
        model = model_for(options, name)
        video = next(options.data.glob(f"{name}/videos/*.mp4"))
        jumps = []
        for linked in (False, True):
            rows = chainsdask.detect(model, video, fresh_run(options), link=linked, quiet=True).table()
            path = (rows["x"] + 1j * rows["y"]).to_numpy().reshape(-1, len(model.names)) / model.chosen["tolerance"]
            steps = np.abs(np.diff(path, axis=0))
            is_far_from_both = np.minimum(steps[1:], steps[:-1]) > 3
            comes_back = np.abs(path[2:] - path[:-2]) < 1
            jumps.append(int((is_far_from_both & comes_back).sum()))
        row(name, path.size, *jumps)


if __name__ == "__main__":
    sections = {section.__name__: section for section in (scores, covered, unfamiliar, following, link)}
    given = parser(__doc__, list(sections)).parse_args()
    for name in given.only:
        sections[name](given)
