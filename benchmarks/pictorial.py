"""What each piece of a deformable part model adds, how it copes with cover, and what springs do for tracks."""

import numpy as np
from common import model_of, parser, row, table

from chainsdask.core.labels import Instance
from chainsdask.core.method import Scan
from chainsdask.evaluation.frames import frame_summary, match_objects
from chainsdask.evaluation.tracks import count_track, track_summary
from chainsdask.io.frames import read_frame
from chainsdask.io.labels import read_labels
from chainsdask.pictorial.tracker import Settings, Tracker
from chainsdask.training import synthetic

ABLATION = {
    "1 root": {"components": 1, "parts": 0, "box_prediction": False},
    "2 roots": {"parts": 0, "box_prediction": False},
    "1 root and parts": {"components": 1, "box_prediction": False},
    "2 roots and parts": {"box_prediction": False},
    "2 roots, parts and box prediction": {},
}


def scenes_of(options):
    labels = read_labels([options.data / options.set / "test.json"])
    return [(read_frame(frame), truths) for frame, truths in labels.frames.items()]


def trained(options, method, settings):
    name = "-".join([options.set, method, *(f"{key}={value}" for key, value in settings.items())])
    return model_of(options, name, options.data / options.set / "train.json", method=method, settings=settings)


def figures_of(model, scenes):
    matches = [match_objects(model.rows(image, None, Scan()), truths, model.names) for image, truths in scenes]
    return frame_summary("objects", model.names, matches)


def ablation(options):
    scenes = scenes_of(options)
    table(options.set, "AP50", "AP50:95")
    for name, settings in ABLATION.items():
        figures = figures_of(trained(options, "dpm", settings), scenes)
        row(name, figures["ap50"], figures["ap"])


def covered(image, truths, share, rng):
    """Each object's box is covered, from a random side, with the image's own pixels turned upside down."""
    picture = image.copy()
    cover = np.roll(image[::-1, ::-1], len(image) // 2, 0)
    for truth in truths:
        corner, extent = np.reshape(truth.box, (2, 2))
        axis = rng.integers(2)
        from_far_side = rng.integers(2)
        if from_far_side:
            corner[axis] += extent[axis] * (1 - share)
        extent[axis] *= share
        left, top = corner.clip(0).astype(int)
        right, bottom = (corner + extent).clip(0).astype(int)
        picture[top:bottom, left:right] = cover[top:bottom, left:right]
    return picture


def occlusion(options):
    scenes = scenes_of(options)
    models = [trained(options, method, {}) for method in ("hog", "dpm")]
    table(f"share of each object covered, {options.set}", "hog AP50", "dpm AP50")
    for share in (0.0, 0.15, 0.3, 0.45):
        rng = np.random.default_rng(0)
        hidden = [(covered(image, truths, share, rng), truths) for image, truths in scenes]
        row(f"{share:.0%}", *(figures_of(model, hidden)["ap50"] for model in models))


def springs(_options):
    table("20 drawn crossings of 4 look-alikes", "identity switches", "overlap 50")
    for name, settings in (("springs", Settings()), ("independent trackers", Settings(springs=0))):
        counts = {}
        for seed in range(20):
            first, *rest = synthetic.crossing(np.random.default_rng(100 + seed))
            tracker = Tracker.start(first.image, first.boxes, np.arange(4), settings)
            frames = []
            for scene in rest:
                tracker.step(scene.image)
                truths = [Instance(box=tuple(box), identity=i) for i, box in enumerate(scene.boxes)]
                frames.append((tracker.rows(scene.image.shape, np.zeros(4)), truths))
            counts[str(seed)] = count_track(frames, {0, 1, 2, 3}, settings.threshold)
        figures = track_summary(counts)
        row(name, figures["identity_switches"], figures["overlap_50"])


if __name__ == "__main__":
    sections = {section.__name__: section for section in (ablation, occlusion, springs)}
    words = parser(__doc__, list(sections))
    words.add_argument("--set", default="raccoon")
    given = words.parse_args()
    for name in given.only:
        sections[name](given)
