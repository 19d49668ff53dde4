"""Videos as the linker sees them, made from known poses."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from chainsdask.core.labels import Instance
from chainsdask.core.method import Example
from chainsdask.core.records import DETECTION, box_rows, point_rows
from chainsdask.linking.gallery import learn_likeness
from chainsdask.linking.looks import body_of, describe
from chainsdask.linking.naming import Cast
from chainsdask.linking.sightings import SeenFrame, sightings_of
from chainsdask.linking.video import VideoLinker
from chainsdask.training import arenas

LENGTH, SIDE = 30, 256
BODY = body_of(arenas.Body(0, 0, 0, LENGTH).pose[None])
POSES, BOXES = Cast(as_boxes=False), Cast(as_boxes=True)


def walk(start, end, frames, mark=0):
    """An animal's body in each frame of a straight walk, between places that are in its lengths."""
    heading = np.angle(end - start)
    return [arenas.Body(LENGTH * place, heading, 0, LENGTH, mark) for place in np.linspace(start, end, frames)]


def round_and_round(centre, frames, mark=0):
    turns = np.arange(frames) / 10
    places = LENGTH * (centre + np.exp(1j * turns))
    return [arenas.Body(place, turn + np.pi / 2, 0.3, LENGTH, mark) for place, turn in zip(places, turns)]


def hidden(frames):
    return [None] * frames


def picture(bodies, rng):
    image = np.full((SIDE, SIDE, 3), 160 + rng.integers(8), np.uint8)
    for body in filter(None, bodies):
        arenas.draw_animal(image, body)
    return image


class Film(NamedTuple):
    frames: list
    truth: list
    """For each frame, the animal of each row of its table."""


def film_of(lives, as_boxes=False, drawn=False, scores=None):
    """Each life is an animal's body, or None, in each frame. Their order in a frame is random."""
    rng = np.random.default_rng(0)
    film = Film([], [])
    for number, bodies in enumerate(zip(*lives, strict=True)):
        animals = [i for i in rng.permutation(len(bodies)) if bodies[i]]
        table = np.empty((len(animals), 1 if as_boxes else len(arenas.PARTS), 1), DETECTION)
        for rows, i in zip(table, animals):
            pose = bodies[i].pose + rng.normal(0, 0.5, (len(arenas.PARTS), 2))
            score = scores[i] if scores else 0.9
            if as_boxes:
                rows[:, 0] = box_rows(np.append(pose.mean(0) - LENGTH / 2, [LENGTH, LENGTH])[None], np.array([score]))
            else:
                rows[:, 0] = point_rows(0, pose, np.full(len(pose), score), LENGTH / 10)
        looks = np.empty((len(animals), 0), np.uint8)
        if drawn:
            seen = sightings_of(table[..., 0], np.zeros(len(animals), int), as_boxes)
            looks = describe(picture(bodies, rng), seen, None if as_boxes else BODY)
        film.frames.append(SeenFrame(number, SIDE**2, table, looks))
        film.truth.append(animals)
    return film


class Linked(NamedTuple):
    given: dict
    """For each animal, the instance that it has in each frame that shows it, or -1."""
    rows: list
    encounters: list
    summary: object

    @property
    def instances(self):
        """For each animal, the instances that it ever has."""
        return [set(self.given[animal]) for animal in sorted(self.given)]

    @property
    def right_share(self):
        counts = np.array([np.bincount(np.add(own, 1), minlength=256)[1:] for own in self.given.values()])
        return counts[linear_sum_assignment(counts, maximize=True)].sum() / sum(map(len, self.given.values()))


def linked(film, cast=POSES, step=1):
    encounters = []
    linker = VideoLinker(cast, encounters.append)
    frames = film.frames[::step]
    rows = list(linker.several(lambda: frames))
    given = {}
    for frame, animals, own in zip(frames, film.truth[::step], rows, strict=True):
        owners = dict(zip(own["x"].tolist(), own["instance"].tolist()))
        for x, animal in zip(frame.table["x"][:, 0, 0].tolist(), animals):
            given.setdefault(animal, []).append(owners.get(x, -1))
    return Linked(given, rows, encounters, linker.summary)


def likeness_of(marks, shuffled=False):
    """From labels whose identities have these marks, or with `shuffled`, are given in any order."""
    rng = np.random.default_rng(1)
    examples = []
    for group in range(16):
        places = LENGTH * (1.5 + 4j + 2 * np.arange(len(marks)))
        bodies = [
            arenas.Body(place, rng.uniform(0, 7), rng.normal(0, 0.3), LENGTH, m) for place, m in zip(places, marks)
        ]
        identities = rng.permutation(len(marks)).tolist() if shuffled else range(len(marks))
        instances = [Instance(points=body.pose, identity=identity) for body, identity in zip(bodies, identities)]
        examples.append(Example(picture(bodies, rng).copy, (SIDE, SIDE), instances, group))
    return learn_likeness(examples, finds_parts=True)
