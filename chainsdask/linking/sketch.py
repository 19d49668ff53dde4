"""A first look at some frames: how things move there, which sightings are real, and the tracklets."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import median_filter, minimum_filter1d
from scipy.spatial import cKDTree

from chainsdask.linking.following import Rules, follow
from chainsdask.linking.motion import (
    FORBIDDEN,
    LONGEST_STEP,
    Motion,
    Velocities,
    learned_motion,
    vague_motion,
    velocities_along,
)
from chainsdask.linking.sightings import Sightings

# A track ends where no link is better than chance by this much. More joins unrelated sightings, and less breaks the
# tracks of animals that dart.
_NEWCOMER = 4.0
# A link is sure if every rival costs this much more. More gives purer tracklets to learn from, and shorter ones.
_SURE_MARGIN = 4.0
# In frames: a track that is shorter than the first may be a passing mistake, and only those that last for the second
# show how many individuals there are. A short video asks for a third of its frames.
_BRIEF, _LASTING = 10, 25
# A track with this share of the video's usual score is real after so few frames. Lower keeps more animals that only
# pass through, and more false ones.
_SURE, _BRIEF_IF_SURE = 0.9, 3
# As shares of the video's usual score: a sighting below the first speaks against itself, and a track must reach the
# second to be counted. Lower keeps more faint animals, and more reflections and droppings.
_FAINT, _COUNTED = 0.35, 0.55
# A sighting with this share may be counted with no track. Lower counts more erratic animals, and more false ones.
_STRONG = 0.75
# The most that a score can say for a sighting. More keeps more leaps, and more false poses while an animal hides.
_MOST_EVIDENCE = 5.0
# The same for the weaker of two poses on one animal, and for a sighting on a brief track.
_MOST_IF_COPY, _MOST_IF_BRIEF = -0.5, 1.0
# The evidence that a sighting gains from a score that is higher by the usual one, and the least that it can have.
_EVIDENCE_SLOPE, _LEAST_EVIDENCE = 8, -3
# What a faint sighting is worth if it carries a real track on. Its points keep their low scores.
_ON_A_TRACK = 0.3
# A track that is within so many lengths of a surer one for this share of its time is that individual, found twice.
_SAME_PLACE, _MOSTLY = 0.25, 0.6
# In lengths: a neighbour hides an individual's looks at the first distance, and not at all at the second.
_COVERED, _CLEAR = 0.25, 0.55
# One independent look is gained for each length that an individual moves, and in this many frames if it stays.
_FRAMES_A_LOOK, _MOST_A_FRAME = 25, 0.3


@dataclass(frozen=True)
class Sketch:
    """The arrays are (n,), for each sighting."""

    motion: Motion
    velocities: Velocities
    evidence: np.ndarray
    """The log odds that it is real, going by its score and its track."""
    is_solid: np.ndarray
    """Whether its track is real beyond much doubt."""
    is_erratic: np.ndarray
    """Whether it is one of a lasting run of strong sightings that motion cannot explain, as in unrelated frames."""
    tracklets: np.ndarray
    """The number of its tracklet: a piece of track whose links are all sure."""
    neighbours: np.ndarray
    """The nearest other sighting of its frame, or itself."""
    clarity: np.ndarray
    """From 0 to 1: how well it can be seen."""
    novelty: np.ndarray
    """The share of an independent look that it gives."""
    head_counts: np.ndarray
    """For each frame from the first sighting's to the last's: the individuals that are there for a good while."""


def sketch_of(seen: Sightings, area: float, usual_score: float, video_frames: int) -> Sketch:
    """There must be a sighting. `area` is the frame's, in square pixels."""
    motion = _motion_in(seen, max(area / float(np.median(seen.lengths)) ** 2, 1))
    tracks, margins = follow(seen, motion, Rules(len(seen.times), LONGEST_STEP, _NEWCOMER - motion.usual))
    velocities = velocities_along(seen, tracks, motion.gain)
    neighbours = _nearest_in_frame(seen)
    itself = np.arange(len(tracks))
    room = np.where(neighbours == itself, np.inf, seen.apart(itself, neighbours))
    strengths = seen.scores / usual_score

    sizes = np.bincount(tracks)[tracks]
    track_strengths = _track_means(strengths, tracks)
    is_double = _on_double_track(tracks, track_strengths, neighbours, room)
    # Two tracks on one animal keep trading their poses, so it is the weaker pose of each frame that is the copy.
    is_copy = (room < _SAME_PLACE) & (is_double | is_double[neighbours]) & (strengths < strengths[neighbours])
    is_brief = sizes < np.minimum(np.where(track_strengths >= _SURE, _BRIEF_IF_SURE, _BRIEF), video_frames / 3)
    is_solid = ~is_brief & ~is_double & (track_strengths > _FAINT)
    lasting = max(min(_LASTING, video_frames // 3), 1)
    is_counted = is_solid & (track_strengths >= _COUNTED) & (sizes >= lasting)

    times = seen.times - seen.times[0]
    is_loose = ~is_counted & (strengths >= _STRONG) & (room >= _SAME_PLACE)
    loose_counts = median_filter(np.bincount(times, is_loose).astype(int), lasting, mode="reflect")
    is_erratic = is_loose & (loose_counts[times] > 0)
    ceilings = np.select([is_copy, is_brief & ~is_erratic], [_MOST_IF_COPY, _MOST_IF_BRIEF], _MOST_EVIDENCE)
    floors = np.where(is_solid, _ON_A_TRACK, _LEAST_EVIDENCE)
    head_counts = _alive(times, tracks, is_counted) + loose_counts
    speeds = np.nan_to_num(np.fmin(np.abs(velocities.arriving), np.abs(velocities.leaving)))
    return Sketch(
        motion=motion,
        velocities=velocities,
        evidence=np.minimum(np.maximum(_EVIDENCE_SLOPE * (strengths - _FAINT), floors), ceilings),
        is_solid=is_solid | is_erratic,
        is_erratic=is_erratic,
        tracklets=_tracklets(tracks, margins),
        neighbours=neighbours,
        clarity=np.interp(room, [_COVERED, _CLEAR], [0.05, 1]) * strengths.clip(max=1) ** 2,
        novelty=np.minimum(1 / _FRAMES_A_LOOK + speeds, _MOST_A_FRAME),
        head_counts=minimum_filter1d(head_counts, (lasting + 1) // 2, mode="constant"),
    )


def _motion_in(seen: Sightings, area: float) -> Motion:
    """From tracks that take the nearest sighting however far it is, since the animals may be that fast."""
    tracks, _ = follow(seen, vague_motion(area), Rules(len(seen.times), 2, FORBIDDEN))
    return learned_motion(seen, tracks, area)


def _track_means(values: np.ndarray, tracks: np.ndarray) -> np.ndarray:
    """For each sighting, the mean over its track."""
    return (np.bincount(tracks, values) / np.bincount(tracks))[tracks]


def _on_double_track(tracks: np.ndarray, strengths: np.ndarray, neighbours: np.ndarray, room: np.ndarray) -> np.ndarray:
    """Whether each sighting's track mostly lies on one that is much longer, or is about as long and stronger."""
    sizes = np.bincount(tracks)[tracks]
    loses_tie = (strengths == strengths[neighbours]) & (tracks > tracks[neighbours])
    is_weaker = (strengths < strengths[neighbours]) | loses_tie
    is_lesser = (2 * sizes < sizes[neighbours]) | (is_weaker & (sizes <= 2 * sizes[neighbours]))
    return _track_means((room < _SAME_PLACE) & is_lesser, tracks) > _MOSTLY


def _nearest_in_frame(seen: Sightings) -> np.ndarray:
    far = 4 * (np.abs(seen.centres).max() + 1)
    places = np.column_stack([seen.centres.real, seen.centres.imag, far * seen.times])
    _, nearest = cKDTree(places, balanced_tree=False).query(places, 2, distance_upper_bound=0.9 * far)
    itself = np.arange(len(places))
    others = np.where(nearest[:, 1] == itself, nearest[:, 0], nearest[:, 1])
    return np.where(others < len(places), others, itself)


def _tracklets(tracks: np.ndarray, margins: np.ndarray) -> np.ndarray:
    """The tracks, cut at each link that is not sure."""
    order = np.argsort(tracks, kind="stable")
    tracklets = np.empty_like(tracks)
    tracklets[order] = np.cumsum(margins[order] < _SURE_MARGIN) - 1
    return tracklets


def _alive(times: np.ndarray, tracks: np.ndarray, is_counted: np.ndarray) -> np.ndarray:
    """For each frame, the counted tracks that have started and not yet ended."""
    length = times[-1] + 2
    times, tracks = times[is_counted], tracks[is_counted]
    firsts = times[np.unique(tracks, return_index=True)[1]]
    lasts = times[::-1][np.unique(tracks[::-1], return_index=True)[1]]
    return np.cumsum(np.bincount(firsts, minlength=length) - np.bincount(lasts + 1, minlength=length))[:-1]
