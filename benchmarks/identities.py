"""Whether identities hold: in drawn arenas, and in real clips of flies at every frame and every fifth.

Without --detect, the poses are the true ones with a detector's noise, misses and false poses added. The pixels, from
which looks are taken, are really drawn or filmed.
"""

import itertools
import json
import time
import tracemalloc
from collections import defaultdict
from typing import NamedTuple

import numpy as np
from common import model_of, parser, row, table
from scipy.optimize import linear_sum_assignment

from chainsdask.core import boxes
from chainsdask.core.labels import Instance
from chainsdask.core.method import Example, Scan
from chainsdask.core.records import boxes_of, no_guess
from chainsdask.io.frames import index_of, read_frames
from chainsdask.linking.gallery import learn_likeness
from chainsdask.linking.looks import describe
from chainsdask.linking.naming import Cast
from chainsdask.linking.sightings import SeenFrame, poses_in, sightings_of
from chainsdask.linking.video import VideoLinker
from chainsdask.pictorial.tracker import Settings, Tracker
from chainsdask.training import arenas, signs
from chainsdask.training.imitation import FALSE, imitate

# A change of identity is a swap if the identities on both sides of it last for this many sightings.
LASTING = 10


class Film(NamedTuple):
    frames: list[SeenFrame]
    truth: list[np.ndarray]
    """For each frame, which animal each pose is."""
    look_seconds: float

    def every(self, step):
        return Film(self.frames[::step], self.truth[::step], self.look_seconds / step)


def film_of(images, detections, parts, body):
    """From numbered images, and each one's rows and their truth."""
    frames, truth, seconds = [], [], 0.0
    for (number, image), (rows, animals) in zip(images, detections):
        found = poses_in(rows if len(rows) else no_guess(parts), parts)
        start = time.process_time()
        looks = describe(image, sightings_of(found[..., 0], np.zeros(len(found), int), False), body)
        seconds += time.process_time() - start
        frames.append(SeenFrame(number, image.shape[0] * image.shape[1], found, looks))
        truth.append(animals)
    return Film(frames, truth, seconds)


def detected(model, image, true_poses, length):
    """A model's rows, and the animal that each pose is within half a length of."""
    rows = model.rows(image, None, Scan())
    found = poses_in(rows, len(model.names))[..., 0]
    gaps = np.hypot(found["x"][:, None] - true_poses[..., 0], found["y"][:, None] - true_poses[..., 1])
    is_known = np.isfinite(gaps)
    costs = np.where(is_known.any(-1), np.nansum(gaps, -1) / is_known.sum(-1).clip(1), np.inf) / length
    animals = np.full(len(found), FALSE)
    for pose, animal in zip(*linear_sum_assignment(costs.clip(max=0.5))):
        if costs[pose, animal] < 0.5:
            animals[pose] = animal
    return rows, animals


def drawn_film(count, marked, frames, seed, model=None):
    rng = np.random.default_rng([seed, count, marked])
    arena = arenas.Arena.filmed(rng, count, frames, marked=marked)
    images = ((number, arena.image(number)) for number in range(frames))
    if model:
        images, again = itertools.tee(images)
        detections = (detected(model, image, arena.poses(number), arena.length) for number, image in again)
    else:
        detections = imitate(rng, map(arena.poses, range(frames)), arena.length, arena.size)
    scenes = [arenas.animals(rng) for _ in range(10)]
    examples = [Example(scene.image.copy, (0, 0), [Instance(points=pose) for pose in scene.poses]) for scene in scenes]
    return arena, film_of(images, detections, len(arenas.PARTS), learn_likeness(examples, True).body)


class Linked(NamedTuple):
    numbers: np.ndarray
    instances: np.ndarray
    """(frames, animals) the instance that each animal was given; -1 if it was left out, and -2 if it was not found."""
    false_poses: int
    encounters: list
    seconds: float


def linked(film, animals, cast):
    encounters = []
    start = time.process_time()
    frames = list(VideoLinker(cast, encounters.append).several(lambda: film.frames))
    seconds = time.process_time() - start
    instances = np.full((len(frames), animals), -2)
    false_poses = 0
    for given, frame, truth, rows in zip(instances, film.frames, film.truth, frames):
        owners = dict(zip(rows["x"].tolist(), rows["instance"].tolist()))
        for x, animal in zip(frame.table["x"][:, 0, 0].tolist(), truth):
            if animal == FALSE:
                false_poses += x in owners
            else:
                given[animal] = owners.get(x, -1)
    return Linked(np.array([frame.number for frame in film.frames]), instances, false_poses, encounters, seconds)


def right_shares(result):
    """For each animal, the share of its poses that have its own instance."""
    counts = np.array([np.bincount(own[own >= 0], minlength=result.instances.max() + 1) for own in result.instances.T])
    right = np.zeros(len(counts))
    animals, instances = linear_sum_assignment(counts, maximize=True)
    right[animals] = counts[animals, instances]
    return right / (result.instances > -2).sum(0)


class Swap(NamedTuple):
    animal: int
    first: int
    last: int
    instances: set


def swaps_in(result, lasting=LASTING):
    """Each time that an animal takes another instance for good, between the frames `first` and `last`."""
    for animal, own in enumerate(result.instances.T):
        numbers, own = result.numbers[own >= 0], own[own >= 0]
        runs = [run for run in np.split(np.arange(len(own)), np.flatnonzero(np.diff(own)) + 1) if len(run) >= lasting]
        for before, after in itertools.pairwise(runs):
            if own[before[0]] != own[after[0]]:
                yield Swap(animal, numbers[before[-1]], numbers[after[0]], {own[before[0]], own[after[0]]})


def is_marked(swap, encounters):
    touching = (one for one in encounters if one.first <= swap.last and one.last >= swap.first)
    return any(one.is_doubtful and swap.instances & set(one.instances) for one in touching)


def plain_crossings(arena):
    """Two animals, and the frames in which they walk over each other in the open, with no third near."""
    lives = arena.lives
    distances = np.abs(lives.places[:, :, None] - lives.places[:, None])
    is_in_the_open = np.maximum(lives.places.real, lives.places.imag) > lives.shelter + 0.5
    is_plain = lives.is_walking & is_in_the_open & ((distances < 1).sum(2) <= 2)
    for a, b in itertools.combinations(range(distances.shape[1]), 2):
        edges = np.flatnonzero(np.diff(distances[:, a, b] < 0.8, prepend=False, append=False))
        for first, stop in edges.reshape(-1, 2):
            is_over = distances[first:stop, a, b].min() < 0.5
            if is_over and stop - first <= 30 and is_plain[first:stop, [a, b]].all():
                yield (a, b), first, stop - 1


def arena_row(arena, film, step, cast):
    count, marked = len(arena.marks), np.count_nonzero(arena.marks)
    film = film.every(step)
    result = linked(film, count, cast)
    swaps = list(swaps_in(result))
    crossings = list(plain_crossings(arena))
    swapped = sum(
        any(swap.animal in pair and swap.first <= last and swap.last >= first for swap in swaps)
        for pair, first, last in crossings
    )
    poses = sum(len(frame.table) for frame in film.frames)
    row(
        count,
        marked,
        step,
        len(np.unique(result.instances[result.instances >= 0])),
        f"{right_shares(result)[:marked].mean():.2%}" if marked else "",
        f"{swapped} of {len(crossings)}",
        f"{sum(is_marked(swap, result.encounters) for swap in swaps)} of {len(swaps)}",
        f"{sum(one.is_doubtful for one in result.encounters):,} of {len(result.encounters):,}",
        f"{np.sum(result.instances == -1) / np.sum(result.instances > -2):.2%}",
        f"{result.false_poses} of {sum(int(np.sum(truth == FALSE)) for truth in film.truth):,}",
        f"{1e6 * film.look_seconds / poses:.0f} + {1e6 * result.seconds / poses:.0f}",
    )


def drawn(options):
    model = None
    if options.detect:
        rng = np.random.default_rng(0)
        scenes = [arenas.animals(rng, 5, apart=0.4, marked=bool(i % 2)) for i in range(60)]
        model = model_of(options, "arena", arenas.save_animals(scenes, options.work / "arena.json"))
    linked(drawn_film(2, 2, 300, 0)[1], 2, Cast(as_boxes=False))  # So that compiling is not timed.
    table(
        *("animals", "marked", "step", "found", "marked ones right", "plain crossings swapped"),
        *("swaps marked doubtful", "doubtful encounters and gaps", "poses lost", "false poses kept"),
        "µs a pose: looks + linking",
    )
    for count, marked in ((2, 2), (4, 4), (10, 10), (4, 2), (2, 0), (10, 0)):
        if count in options.animals:
            arena, film = drawn_film(count, marked, options.frames, options.seed, model)
            for step in (1, 5):
                arena_row(arena, film, step, Cast(as_boxes=False))


def labelled_poses(labels):
    """For each video, each frame's (animals, parts, 2) poses."""
    coco = json.loads(labels.read_text())
    images = {image["id"]: image for image in coco["images"]}
    videos = defaultdict(lambda: defaultdict(dict))
    for note in coco["annotations"]:
        image, points = images[note["image_id"]], np.reshape(note["keypoints"], (-1, 3))
        videos[image["file_name"]][image["frame"]][note["track_id"]] = np.where(points[:, 2:], points[:, :2], np.nan)
    for name, frames in videos.items():
        yield labels.parent / name, {n: np.array([one[i] for i in sorted(one)]) for n, one in sorted(frames.items())}


def flies(options):
    table("clip", "step", "flies", "found", "right", "switches", "doubtful encounters and gaps")
    for name in ("flies", "fly-legs"):
        folder = options.data / name
        model = model_of(options, name, folder / "train.json") if options.detect else None
        ((video, trained_on),) = labelled_poses(folder / "train.json")
        examples = [
            Example(one.image.copy, (0, 0), [Instance(points=pose, identity=i) for i, pose in enumerate(poses)], group)
            for group, (one, poses) in enumerate(zip(decoded(video, trained_on), trained_on.values()))
        ]
        likeness = learn_likeness(examples, True)
        length = likeness.body.length
        for video, true in labelled_poses(folder / "test.json"):
            images = [(one.number, one.image) for one in decoded(video, true)]
            count, parts, _ = next(iter(true.values())).shape
            if model:
                detections = (detected(model, image, true[number], length) for number, image in images)
            else:
                detections = imitate(np.random.default_rng(0), true.values(), length, images[0][1].shape[1::-1])
            film = film_of(images, detections, parts, likeness.body)
            for step in (1, 5):
                result = linked(film.every(step), count, Cast(as_boxes=False, gallery=likeness.gallery))
                found = len(np.unique(result.instances[result.instances >= 0]))
                doubtful = f"{sum(one.is_doubtful for one in result.encounters)} of {len(result.encounters)}"
                switches = len(list(swaps_in(result, lasting=1)))
                row(
                    f"{name}/{video.name}", step, count, found, f"{right_shares(result).mean():.1%}", switches, doubtful
                )


def decoded(video, numbers):
    return read_frames(str(video), index_of(str(video)), list(numbers))


def sign(options):
    """`track`, as walkers pass behind a sign, wait there or turn back."""
    table("walkers", "boxes right while in sight", "sure boxes on nothing of theirs", "followed to the end")
    for walkers in (1, 3):
        right, wrong, ends = [], [], []
        for scene in range(8):
            first, *later = signs.street(np.random.default_rng([options.seed, scene, walkers]), walkers)
            tracker = Tracker.start(first.image, first.boxes, np.arange(walkers), Settings())
            for street in later:
                tracker.step(street.image)
                rows = tracker.rows(street.image.shape, np.zeros(walkers))
                overlaps = np.nan_to_num(np.diag(boxes.overlaps(boxes_of(rows), street.boxes)))
                is_right = overlaps[street.shown > 0.8] >= 0.5
                right.extend(is_right)
                wrong.extend((overlaps < 0.2) & (rows["score"] >= Settings.threshold))
            ends.extend(is_right)
        row(walkers, f"{np.mean(right):.1%}", f"{np.mean(wrong):.1%}", f"{sum(ends)} of {len(ends)}")


def memory(options):
    """The same thousand frames, there and back again."""
    table("frames of 4 animals", "peak MB")
    _, film = drawn_film(4, 4, 1000, options.seed)
    for count in (2 * options.frames, 4 * options.frames):

        def frames(count=count):
            repeated = itertools.cycle([*film.frames, *reversed(film.frames)])
            return (frame._replace(number=number) for number, frame in zip(range(count), repeated))

        tracemalloc.start()
        for _ in VideoLinker(Cast(as_boxes=False), lambda _: None).several(frames):
            pass
        row(count, tracemalloc.get_traced_memory()[1] / 1e6)
        tracemalloc.stop()


if __name__ == "__main__":
    sections = {section.__name__: section for section in (drawn, flies, sign, memory)}
    arguments = parser(__doc__, list(sections))
    arguments.add_argument("--frames", type=int, default=20_000)
    arguments.add_argument("--animals", type=int, nargs="+", default=[2, 4, 10])
    arguments.add_argument("--seed", type=int, default=2, help="the linker was developed on seeds 0 and 1")
    arguments.add_argument("--detect", action="store_true", help="train a model, and take the poses from it")
    options = arguments.parse_args()
    for name in options.only:
        sections[name](options)
