import numpy as np

from chainsdask.training import arenas, synthetic
from chainsdask.training.crowding import crowded

LENGTH = 60


def drawn(floor, *bodies):
    image = floor.copy()
    for body in bodies:
        arenas.draw_animal(image, body)
    return image


def test_a_neighbour_is_laid_under_the_subject_without_its_own_floor():
    floor, other_floor = (np.full((160, 160, 3), level, np.uint8) for level in (200, 170))
    own, neighbour = arenas.Body(80 + 80j, 0, 0, LENGTH, 0), arenas.Body(80 + 100j, 1.2, 0, LENGTH, 0)
    picture = drawn(floor, own)
    result = crowded(picture, own.pose[None], drawn(other_floor, neighbour), neighbour.pose, LENGTH)

    def share_changed(mask):
        return (np.abs(result.astype(int) - picture).max(-1)[mask] > 25).mean()

    is_own, is_neighbour = ((drawn(floor, body) != floor).any(-1) for body in (own, neighbour))
    assert share_changed(is_neighbour & ~is_own) > 0.6
    assert share_changed(is_own) < 0.1
    assert share_changed(~is_own & ~is_neighbour) == 0


def test_a_neighbour_that_is_out_of_the_picture_changes_nothing(rng):
    picture, other = (synthetic.backdrop(rng, 96, 96) for _ in range(2))
    pose = np.array([[300.0, 300], [340, 300], [np.nan, np.nan]])
    assert (crowded(picture, np.empty((0, 3, 2)), other, pose, LENGTH) == picture).all()
