import dataclasses

import numpy as np
import pytest

from chainsdask.core.records import no_guess
from chainsdask.linking import windows
from chainsdask.linking.naming import Cast
from chainsdask.linking.sightings import SeenFrame, poses_in
from chainsdask.training import arenas
from chainsdask.training.imitation import FALSE, imitate
from tests.linking.films import BOXES, POSES, Film, film_of, hidden, likeness_of, linked, round_and_round, walk


def is_one_each(result):
    return sorted(map(sorted, result.instances)) == [[i] for i in range(len(result.given))]


@pytest.mark.parametrize("cast", [POSES, BOXES], ids=["poses", "boxes"])
@pytest.mark.parametrize("step", [1, 5])
@pytest.mark.parametrize(
    "other", [(7 + 4j, 1 + 4j), (4 + 1j, 4 + 7j), (1 + 2j, 7 + 6j)], ids=["head-on", "X", "narrow"]
)
def test_look_alikes_do_not_swap_in_a_crossing(cast, step, other):
    under = walk(*other, 81)
    under[39:42] = hidden(3)
    result = linked(film_of([walk(1 + 4j, 7 + 4j, 81), under], cast.as_boxes), cast, step)
    assert is_one_each(result)
    assert any(one.first <= 40 <= one.last and one.instances == (0, 1) for one in result.encounters)


def hiding_together(marks, frames=200):
    """Two go under one roof, and each comes out the way that the other went in."""
    roof, left, right = 4 + 4j, 2 + 2j, 6 + 2j
    return [
        [
            *round_and_round(home - 1, 126, mark),
            *walk(home, roof, 30, mark)[:-8],
            *hidden(frames),
            *walk(roof, away, 30, mark)[8:],
            *round_and_round(away - 1, 126, mark),
        ]
        for mark, home, away in zip(marks, (left + 0.5, right + 1), (right + 1, left + 0.5))
    ]


@pytest.mark.parametrize("cast", [POSES, BOXES], ids=["poses", "boxes"])
def test_marked_animals_come_back_as_themselves_windows_later(cast, monkeypatch):
    monkeypatch.setattr(windows, "_MOST_FRAMES", 300)
    result = linked(film_of(hiding_together([0, 31], 700), cast.as_boxes, drawn=True), cast)
    assert is_one_each(result)
    gaps = sorted(one[:4] for one in result.encounters if one.kind == "gap")
    assert gaps == [(148, 847, (0,), "gap"), (148, 847, (1,), "gap")]
    assert cast.as_boxes or not any(one.is_doubtful for one in result.encounters)


def test_marked_animals_that_are_never_all_in_view_are_counted_by_their_looks():
    """Each pair of the three is out together once, and one is out alone for most of the time."""
    outings = [(0, 1), (0,), (0,), (0,), (1, 2), (1,), (1,), (1,), (1,), (0, 2), (2,), (2,), (2,), *[(0,)] * 4]
    lives = [
        [
            body
            for out in outings
            for body in [*hidden(8), *(round_and_round(centre, 60, mark) if i in out else hidden(60))]
        ]
        for i, (centre, mark) in enumerate([(3 + 3j, 0), (5.5 + 3j, 7), (4 + 5.5j, 24)])
    ]
    assert is_one_each(linked(film_of(lives, drawn=True)))


def test_look_alikes_that_hide_together_are_doubtful():
    result = linked(film_of(hiding_together([3, 3]), drawn=True))
    assert result.summary.individuals == 2
    assert [one.is_doubtful for one in result.encounters if one.kind == "gap"] == [True, True]


def test_false_poses_make_no_fourth_animal():
    three = [round_and_round(centre, 120) for centre in (2 + 2j, 6 + 2j, 4 + 6j)]
    burst = [*hidden(50), *walk(1 + 7j, 1.2 + 7j, 8), *hidden(62)]
    twice = [body._replace(place=body.place + 2) for body in three[0]]
    dropping = walk(7 + 7j, 7.01 + 7j, 120)
    result = linked(film_of([*three, burst, twice, dropping], scores=[0.9, 0.9, 0.9, 0.9, 0.7, 0.3]))
    assert sorted(map(sorted, result.instances)) == [[-1], [-1], [-1], [0], [1], [2]]
    assert all(len(own) == 1 and own != {-1} for own in result.instances[:3])


def test_one_restless_animal_among_still_ones_is_kept(rng):
    still = [walk(place, place + 0.05, 60) for place in (1 + 1j, 4 + 1j, 7 + 1j, 1 + 7j, 7 + 7j)]
    places = 30 * (4 + 4j + np.cumsum(0.4 * np.exp(1j * rng.uniform(0, 7, 12))))
    darting = [arenas.Body(place, rng.uniform(0, 7), 0, 30) if n % 3 else None for n, place in enumerate(places)]
    assert is_one_each(linked(film_of([*still, [*darting, *[darting[-1]] * 48]])))


def test_a_latecomer_counts_and_a_given_number_is_kept_to():
    lives = [round_and_round(2 + 2j, 200), [*hidden(140), *round_and_round(6 + 6j, 60)]]
    film = film_of(lives, scores=[0.9, 0.8])
    assert linked(film).instances == [{0}, {1}]
    one = linked(film, dataclasses.replace(POSES, count=1))
    assert (one.instances, one.summary.left_out) == ([{0}, {-1}], 60)
    three = linked(film, dataclasses.replace(POSES, count=3))
    assert three.instances == [{0}, {1}]
    assert {tuple(rows["instance"]) for rows in three.rows} == {tuple(np.repeat([0, 1, 2], 5))}


def test_passers_by_get_numbers_of_their_own_and_keep_their_class():
    lives = [[*hidden(100 * i), *walk(1 + 2j + i * 2j, 7 + 2j + i * 2j, 60), *hidden(200 - 100 * i)] for i in range(3)]
    assert linked(film_of(lives, as_boxes=True), BOXES).instances == [{0}, {1}, {2}]
    film = film_of([walk(1 + 4j, 7 + 4j, 60)], as_boxes=True)
    for frame in film.frames[30:]:
        frame.table["label"] = 1
    assert linked(film, BOXES).given[0] == [0] * 30 + [1] * 30


@pytest.mark.parametrize("cast", [POSES, BOXES], ids=["poses", "boxes"])
def test_those_who_only_flit_through_are_kept(cast):
    life = [body for row in (1, 4, 7) for body in (*hidden(40), *walk(2 + row * 1j, 4 + row * 1j, 5))]
    assert -1 not in linked(film_of([life], cast.as_boxes), cast).given[0]


@pytest.mark.parametrize("frames", [1, 2, 3, 12])
@pytest.mark.parametrize("cast", [POSES, BOXES], ids=["poses", "boxes"])
def test_a_very_short_video_loses_nothing(frames, cast):
    lives = [round_and_round(centre, frames, mark) for mark, centre in enumerate((2 + 2j, 6 + 6j))]
    assert is_one_each(linked(film_of(lives, cast.as_boxes, drawn=True), cast))


def test_unrelated_frames_and_empty_videos_lose_nothing(rng):
    lives = [[arenas.Body(complex(*rng.uniform(0, 256, 2)), rng.uniform(0, 7), 0, 30) for _ in range(60)] for _ in "ab"]
    assert set.union(*linked(film_of(lives)).instances) == {0, 1}
    nobody = linked(film_of([hidden(20)], drawn=True))
    assert [rows.tobytes() for rows in nobody.rows] == [no_guess(5).tobytes()] * 20


def test_unrelated_frames_after_steady_ones_are_kept(rng):
    leaps = [arenas.Body(complex(*rng.uniform(0, 256, 2)), rng.uniform(0, 7), 0, 30) for _ in range(40)]
    assert linked(film_of([[*round_and_round(4 + 4j, 300), *leaps]])).right_share == 1


def imitated_film(count, frames, seed):
    rng = np.random.default_rng(seed)
    arena = arenas.Arena.filmed(rng, count, frames, hiding=False, huddling=False)
    film = Film([], [])
    for number, (rows, truth) in enumerate(imitate(rng, map(arena.poses, range(frames)), arena.length, arena.size)):
        table = poses_in(rows if len(rows) else no_guess(5), 5)
        film.frames.append(SeenFrame(number, np.prod(arena.size), table, np.empty((len(table), 0), np.uint8)))
        film.truth.append(truth)
    return film


@pytest.mark.parametrize(("count", "frames"), [(1, 300), (50, 100)])
def test_one_to_fifty_among_false_and_missed_poses(count, frames):
    result = linked(imitated_film(count, frames, 0))
    false = result.given.pop(FALSE)
    assert result.summary.individuals == count
    assert result.right_share > 0.97
    assert np.mean(np.array(false) >= 0) < 0.25  # In a crowd, about one in ten is kept, and these are few.


def test_windows_change_no_identity(monkeypatch):
    film = imitated_film(3, 700, 1)
    whole = linked(film)
    monkeypatch.setattr(windows, "_MOST_FRAMES", 260)
    cut = linked(film)
    assert all(np.mean(np.equal(cut.given[animal], whole.given[animal])) > 0.995 for animal in range(3))


@pytest.fixture(scope="module")
def gallery():
    return likeness_of([1, 24]).gallery


def test_labels_whose_identities_are_only_slots_teach_nothing():
    assert likeness_of([1, 24], shuffled=True).gallery is None
    assert likeness_of([5, 5]).gallery is None


def apart(marks):
    centres = (2 + 2j, 6 + 2j, 4 + 6j)
    return film_of([round_and_round(centre, 60, mark) for centre, mark in zip(centres, marks)], drawn=True)


@pytest.mark.parametrize(
    ("marks", "count", "names", "instances"),
    [
        ([1, 24], None, "ab", [0, 1]),
        ([24, 1], None, "ab", [1, 0]),
        ([24, 1], 2, "ba", [0, 1]),
        ([24], None, "ab", [1]),
        ([24, 6, 1], None, "ab", [1, 2, 0]),
        ([24, 6, 1], 3, "xab", [2, 0, 1]),
    ],
)
def test_names_go_to_those_who_are_recognised(gallery, marks, count, names, instances):
    result = linked(apart(marks), Cast(False, count, list(names), gallery, ["a", "b"]))
    assert result.instances == [{instance} for instance in instances]
    assert result.summary.has_guessed_names == ("x" in names)


def test_labelled_looks_do_strangers_no_harm(gallery):
    cast = Cast(False, None, ["a", "b"], gallery, ["a", "b"])
    result = linked(film_of(hiding_together([2, 4]), drawn=True), cast)
    assert is_one_each(result)
    assert result.summary.has_guessed_names
    assert set.union(*linked(apart([2, 4, 6]), cast).instances) == {2, 3, 4}


def test_labels_tell_apart_two_that_are_never_seen_together(gallery):
    lives = [[*round_and_round(4 + 4j, 80, 24), *hidden(120)], [*hidden(120), *round_and_round(4 + 4j, 80, 1)]]
    assert linked(film_of(lives, drawn=True), Cast(False, 2, ["a", "b"], gallery, ["a", "b"])).instances == [{1}, {0}]
