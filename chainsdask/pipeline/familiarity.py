"""Finding the recordings in which a model of parts is far less sure than in frames like its labelled ones."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from chainsdask.pipeline.aggregation import pieces_of
from chainsdask.pipeline.session import Session
from chainsdask.pipeline.summary import FRAMES_A_TASK
from chainsdask.store.batches import BatchReader
from chainsdask.store.headers import ModelHeader
from chainsdask.store.sources import Source

# A recording is unfamiliar if its mean score is below this share of the expected one. More names recordings that are
# only a little harder, or whose animal is often out of view.
_FAMILIAR_SHARE = 0.7
# Fewer frames say little about their recording.
_FEWEST_FRAMES = 5


def unfamiliar_recordings(sources: Sequence[Source], model: ModelHeader | None, session: Session) -> dict[str, float]:
    """With their mean scores, from the lowest."""
    if model is None or model.finds != "parts" or "pck" not in model.validation:
        return {}
    # A score is the chance of being right, and a hidden part is never right.
    expected = model.validation["pck"] * (model.survey.placed_share if model.survey else 1)
    jobs = [(session.folder, piece) for piece in pieces_of(sources, FRAMES_A_TASK)]
    totals: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(3))
    for piece in session.map("aggregate", _score_totals, jobs):
        for recording, total in piece.items():
            totals[recording] += total
    means = {
        recording: float(scores / points)
        for recording, (frames, points, scores) in totals.items()
        if frames >= _FEWEST_FRAMES and scores < _FAMILIAR_SHARE * expected * points
    }
    return dict(sorted(means.items(), key=lambda item: item[1]))


def _score_totals(folder: Path, sources: Sequence[Source]) -> dict[str, np.ndarray]:
    """For each recording: its frames, its points, and the sum of their scores."""
    reader = BatchReader(folder)
    totals: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(3))
    for source in sources:
        for results in reader.results(source):
            scores = results.rows["score"]
            totals[source.recording] += len(results.numbers), len(scores), scores.sum(dtype=float)
    return dict(totals)
