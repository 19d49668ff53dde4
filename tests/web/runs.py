"""Drawn videos, and a run on them whose faults are known."""

import numpy as np

from chainsdask.io.video import write_video
from chainsdask.store.encounters import Encounter
from chainsdask.store.runs import StoredRun
from chainsdask.training.arenas import Arena
from tests.known_runs import KnownRun, pose_frames, walking_poses, write_encounters
from tests.support import write_numbered


def filmed(path, animals, frames):
    arena = Arena.filmed(np.random.default_rng(3), animals, frames, length=48, marked=animals, hiding=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_video(path, map(arena.image, range(frames)), 25, arena.size)
    return arena


def swapped_run(folder):
    """In pair.mp4, the two are swapped from frame 63 on, and scores are low in frames 120 to 129. calm.mp4 is right."""
    arena = filmed(folder / "pair.mp4", 2, 200)
    poses = np.array([arena.poses(number)[:, [0, 3, 4]] for number in range(200)])
    poses[63:] = poses[63:, ::-1].copy()
    scores = np.full(poses.shape[:-1], 0.9)
    scores[120:130, 0] = 0.3
    videos = {
        folder / "pair.mp4": pose_frames(poses, scores),
        write_numbered(folder / "calm.mp4", 200): pose_frames(walking_poses(200, 2) / 4),
    }
    run = KnownRun(individuals=("ada", "bo"), frames_a_batch=50).write(folder / "run", videos)
    meetings = [Encounter(20, 25, (0, 1), "encounter", 1.0), Encounter(60, 66, (0, 1), "encounter", 0.6)]
    write_encounters(run, StoredRun(run).sources[1], meetings)
    return run, arena
