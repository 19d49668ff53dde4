"""SLEAP's .slp projects, through sleap-io. Only the instances that a person labelled are read."""

from pathlib import Path

from chainsdask.core.errors import UsageError
from chainsdask.core.labels import Instance, Labels
from chainsdask.core.records import Frame
from chainsdask.io.labels.locating import Locator
from chainsdask.io.labels.merging import add_frame
from chainsdask.io.paths import is_image, is_video


def claims(path: Path) -> bool:
    return path.is_file() and path.suffix.lower() == ".slp"


def read(path: Path) -> Labels:
    try:
        import sleap_io
    except ImportError:
        raise UsageError(f'{path}: reading SLEAP files needs the extra: pip install ".[sleap]"') from None
    try:
        project = sleap_io.load_slp(str(path), open_videos=False)
    except (OSError, KeyError, TypeError, ValueError) as error:
        raise UsageError(f"{path}: not a readable SLEAP project: {error}") from None
    if len(project.skeletons) != 1:
        raise UsageError(f"{path}: expected one skeleton, found {len(project.skeletons)}")
    labels, locate = Labels(parts=list(project.skeleton.node_names), classes=["animal"]), Locator(path)
    for labelled in project.labeled_frames:
        name, number = labelled.video.filename, int(labelled.frame_idx)
        if isinstance(name, list):
            name, number = name[number], 0
        if not (is_image(name) or is_video(name)):
            raise UsageError(f"{path}: its frames are inside {name}; use the project that points at the videos")
        if instances := [Instance("animal", points=one.numpy().astype(float)) for one in labelled.user_instances]:
            add_frame(labels, Frame(locate(name), number), instances, str(path))
    return labels
