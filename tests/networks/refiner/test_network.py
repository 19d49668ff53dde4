import functools
import itertools

import numpy as np

from chainsdask.networks.refiner import optimisation
from chainsdask.networks.refiner.alignment import fit_template
from chainsdask.networks.refiner.architecture import forward
from chainsdask.networks.refiner.inference import Runner
from chainsdask.networks.refiner.samples import cut_patches, minibatches
from chainsdask.training.subjects import Subject

COLOURS = np.array([[255, 0, 0], [0, 255, 0], [0, 0, 255]], np.uint8)


def dotted(points):
    """Each part is a square of its colour."""
    image = np.zeros((200, 200, 3), np.uint8)
    for (x, y), colour in zip(np.rint(points).astype(int), COLOURS):
        image[y - 4 : y + 5, x - 4 : x + 5] = colour
    return image


def stream(rng, mirror=None):
    poses = np.array([[100, 70], [75, 120], [125, 120]]) + rng.integers(-5, 6, (12, 3, 2)).astype(float)
    template = fit_template(poses, False, mirror, 64 * 64, 10)
    subjects = [Subject(functools.partial(dotted, pose), pose, None, 0, unlabelled=()) for pose in poses]
    return template, minibatches([cut_patches(subjects, template, mirror, alone=False)], template, rng)


def test_augmented_points_stay_on_their_parts_and_swap_in_a_mirror(rng):
    _, batches = stream(rng, mirror=(0, 2, 1))
    shown = []
    for batch in itertools.islice(batches, 12):
        for crop, points, seen in zip(batch.crops, np.rint(batch.points).astype(int), batch.seen):
            colours = [crop[y, x] for x, y in points.clip(0, np.array(crop.shape[1::-1]) - 1)]
            if seen.all() and np.ptp(colours[0]) > 0.5:  # Neither covered nor made grey.
                shown.append((*(int(colour.argmax()) for colour in colours), bool(points[1, 0] < points[2, 0])))
    assert set(shown) == {(0, 1, 2, True), (0, 2, 1, True)}


def test_inference_computes_what_training_does(rng):
    template, batches = stream(rng)
    shape = optimisation.Shape(template.size, 3, 8)
    trainer, batch = optimisation.Trainer(shape), next(batches)
    start = trainer.initial_state(0)
    state = trainer.train(start, batches, range(30), 60)
    parameters = trainer._unravel(state[0])
    windows = optimisation._windows(batch.crops)
    losses = [
        optimisation._loss(trainer._unravel(one[0]), batch._replace(crops=windows), shape) for one in (start, state)
    ]
    assert losses[1] < 0.8 * losses[0]
    expected = np.asarray(forward(optimisation._Operations(parameters), windows, 3, 8))
    runner = Runner(trainer.finished(state, [batch]), template)
    found = np.array([runner.logits(crop) for crop in batch.crops])
    np.testing.assert_allclose(found, expected.transpose(0, 3, 1, 2), atol=2e-3)
