import functools
import itertools

import numpy as np
import pytest

from chainsdask.core.labels import Instance
from chainsdask.core.method import Example
from chainsdask.networks.centroids import model as centroids
from chainsdask.networks.centroids.samples import CentroidSamples, cut_frame_patches
from chainsdask.networks.refiner.alignment import fit_template
from chainsdask.networks.refiner.samples import RefinerSamples, cut_patches
from chainsdask.networks.unet import optimisation
from chainsdask.networks.unet.architecture import STRIDE, Exposure, cell_centres, forward
from chainsdask.networks.unet.inference import UNet
from chainsdask.networks.unet.training import minibatches
from chainsdask.training.subjects import subjects_of

COLOURS = np.array([[255, 0, 0], [0, 255, 0], [0, 0, 255]], np.uint8)


def dotted(points):
    """Each part is a square of its colour."""
    image = np.zeros((200, 200, 3), np.uint8)
    for (x, y), colour in zip(np.rint(points).astype(int), COLOURS):
        image[y - 4 : y + 5, x - 4 : x + 5] = colour
    return image


def labelled(rng, mirror):
    poses = np.array([[100, 70], [75, 120], [125, 120]]) + rng.integers(-5, 6, (12, 3, 2)).astype(float)
    examples = [Example(functools.partial(dotted, pose), (200, 200), [Instance(points=pose)]) for pose in poses]
    return examples, fit_template(poses, False, mirror, 10).for_network(1, 64 * 64)


def refiner_source(rng, mirror=None):
    examples, template = labelled(rng, mirror)
    return RefinerSamples([cut_patches(subjects_of(examples, 3), template, mirror, True)], template, True, True)


def centroid_source(rng, mirror=None):
    examples, template = labelled(rng, mirror)
    return CentroidSamples([cut_frame_patches(examples, template, 4)], 3, True, mirror)


def colours_and_side(picture, points):
    """The colour at each part, and whether the three lie as in the labels and not as in a mirror. None if unclear."""
    places = np.rint(points).astype(int)
    if not ((places >= 0) & (places < picture.shape[1::-1])).all():
        return None
    colours = [picture[y, x] for x, y in places]
    if min(np.ptp(colour) for colour in colours) < 0.5:  # It was made grey.
        return None
    return *(int(colour.argmax()) for colour in colours), bool(np.linalg.det(points[1:] - points[0]) < 0)


def test_a_crop_s_points_stay_on_their_parts_and_swap_in_a_mirror(rng):
    samples = list(itertools.islice(refiner_source(rng, (0, 2, 1)).samples(rng), 200))
    shown = {colours_and_side(crop, targets.points) for crop, targets in samples if targets.seen.all()}
    assert shown - {None} == {(0, 1, 2, True), (0, 2, 1, True)}
    assert 0.03 < np.mean([not targets.placed.any() for _, targets in samples]) < 0.2


def test_a_tile_s_offsets_lead_to_its_parts_and_swap_in_a_mirror(rng):
    shown = set()
    for tile, targets in itertools.islice(centroid_source(rng, (0, 2, 1)).samples(rng), 100):
        row, column = np.unravel_index(targets.centres.argmax(), targets.centres.shape)
        if targets.centres[row, column] > 0.5:
            cell = cell_centres(len(tile) // STRIDE)[[column, row]]
            shown.add(colours_and_side(tile, cell + targets.offsets[row, column]))
    assert shown - {None} == {(0, 1, 2, True), (0, 2, 1, True)}


@pytest.mark.parametrize("source_of", [refiner_source, centroid_source])
def test_inference_computes_what_training_does(rng, source_of):
    source = source_of(rng)
    trainer = optimisation.Trainer(source.design, source.loss())
    batches = minibatches(source, rng)
    batch = next(batches)
    start = trainer.initial_state(0)
    state = trainer.train(start, batches, range(30), 60)
    windows = optimisation._windows(batch.pictures)
    before, after = (
        forward(optimisation._Operations(trainer._unflattened(one).parameters), windows, source.design)
        for one in (start, state)
    )
    assert source.loss()(after, batch.targets, 0) < 0.8 * source.loss()(before, batch.targets, 0)
    # It sees bytes, so these pictures are rounded to ones that it can be given.
    exposure = Exposure(128, 25)
    pixels = np.rint(batch.pictures * exposure.contrast + exposure.level).clip(0, 255).astype(np.uint8)
    batch = batch._replace(pictures=np.array([exposure.signal(picture) for picture in pixels]))
    operations = optimisation._Operations(trainer._unflattened(state).parameters)
    expected = np.transpose(forward(operations, optimisation._windows(batch.pictures), source.design), (0, 3, 1, 2))
    network = UNet(trainer.finished(state, [batch]))
    found = np.array([network.maps(picture, exposure) for picture in pixels])
    assert (found - expected).std() < 0.04 * expected.std()


def test_a_large_frame_s_tiles_cover_it_once(monkeypatch):
    monkeypatch.setattr(centroids, "_TILE_SIDE", 96)
    whole = centroids.view_of((300, 500), 0.7, margin=8)
    counts = np.zeros(whole.size[::-1], int)
    for view, own in centroids._tiles(whole):
        (left, top), (right, bottom) = np.rint(whole.from_image(view.to_image(own))).astype(int)
        counts[top:bottom, left:right] += 1
        assert (np.array(view.size) % 16 == 0).all() and (own[1] <= view.size).all()
    assert (counts == 1).all()
