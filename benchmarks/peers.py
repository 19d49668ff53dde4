"""Prints a competing tool's milliseconds a frame. speed.py runs this in that tool's own environment.

python peers.py mediapipe|fhog|csrt|deeplabcut FRAMES.npz
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np


def mediapipe(frames, _boxes):
    """Each frame on its own, as chainsdask treats them. The frames show people, so that both its networks run."""
    import mediapipe as mp

    pose = mp.solutions.pose.Pose(static_image_mode=True, model_complexity=1, min_detection_confidence=0.1)
    return pose.process


def fhog(frames, boxes):
    """One 80 x 80 filter, at dlib's pyramid step of 1.2 and stride of 8, taught on a square around the first box."""
    import dlib

    options = dlib.simple_object_detector_training_options()
    options.num_threads, options.detection_window_size, options.upsample_limit, options.epsilon = 1, 6400, 0, 0.1
    x, y = (boxes[0, :2] + boxes[0, 2:] / 2).astype(int).tolist()
    return dlib.train_simple_object_detector(frames[:1], [[dlib.rectangle(x - 60, y - 60, x + 60, y + 60)]], options)


def csrt(frames, boxes):
    import cv2

    cv2.setNumThreads(1)
    trackers = [cv2.TrackerCSRT_create() for _ in boxes]
    for tracker, box in zip(trackers, boxes.clip(0).astype(int).tolist()):
        tracker.init(frames[0], box)
    return lambda frame: [tracker.update(frame) for tracker in trackers]


def deeplabcut(frames, _boxes):
    """Its default ResNet-50 and head, with random weights, which take as long as trained ones."""
    import torch
    from deeplabcut.pose_estimation_pytorch.apis.utils import get_pose_inference_runner
    from deeplabcut.pose_estimation_pytorch.config import make_pose_config as making
    from deeplabcut.pose_estimation_pytorch.models import PoseModel

    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        project = making.make_basic_project_config(folder, list("abcd"), 1, multi_animal=False)
        config = making.make_pytorch_pose_config(project, folder / "config.yaml", net_type="resnet_50")
        weights = PoseModel.build(config["model"], pretrained_backbone=False).state_dict()
        torch.save({"model": weights, "metadata": {"epoch": 0}}, folder / "weights.pt")
        runner = get_pose_inference_runner(config, folder / "weights.pt", batch_size=1, device="cpu")
    return lambda frame: runner.inference([frame])


def main(tool, path):
    stored = np.load(path)
    frames = [stored[name] for name in stored.files if name != "boxes"]
    step = {"mediapipe": mediapipe, "fhog": fhog, "csrt": csrt, "deeplabcut": deeplabcut}[tool](frames, stored["boxes"])
    step(frames[0])
    start = time.perf_counter()
    for frame in frames[1:]:
        step(frame)
    print((time.perf_counter() - start) / (len(frames) - 1) * 1e3)


if __name__ == "__main__":
    main(*sys.argv[1:])
