"""Measures poses with the movement package. It runs in that package's environment: python THIS IN.npz OUT.npz."""

import sys

import numpy as np
from movement import filtering, kinematics
from movement.io import load_poses
from movement.roi import PolygonOfInterest
from movement.utils.vector import compute_signed_angle_2d

given = np.load(sys.argv[1])
poses = load_poses.from_numpy(
    given["positions"],
    given["scores"],
    individual_names=["female", "male"],
    keypoint_names=given["parts"].tolist(),
    fps=float(given["rate"]),
)
sure = filtering.filter_by_confidence(poses.position, poses.confidence, threshold=0.5)
bridged = filtering.interpolate_over_time(sure, max_gap=12)
smooth = filtering.savgol_filter(bridged, int(given["window"]), polyorder=2) / float(given["pixels_per_cm"])
centres = smooth.mean("keypoints")
nose, left, right = (smooth.sel(keypoints=part, drop=True) for part in ("nose", "left", "right"))
results = {
    "x_cm": centres.sel(space="x"),
    "y_cm": centres.sel(space="y"),
    "speed_cm_s": kinematics.compute_speed(centres),
    "neck_deg": np.abs(np.degrees(compute_signed_angle_2d(nose - left, right - left))),
    "in_centre": PolygonOfInterest(given["zone"] / given["pixels_per_cm"]).contains_point(centres),
}
ears = kinematics.compute_pairwise_distances(smooth, "keypoints", {"left": "right"})
apart = kinematics.compute_pairwise_distances(centres, "individuals", {"female": "male"})
inner = centres.isel(time=slice(int(given["edge"]), -int(given["edge"])))
np.savez(
    sys.argv[2],
    path_length=kinematics.compute_path_length(inner).values,
    apart=apart.values,
    # It pairs each individual's left ear with every individual's right one.
    ears_cm=np.diagonal(ears.values, axis1=1, axis2=2),
    **{name: values.transpose("time", "individuals").values for name, values in results.items()},
)
