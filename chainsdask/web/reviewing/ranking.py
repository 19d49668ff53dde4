"""Which recordings to look at first, from a sample of each, so that a study of any size is ranked in minutes."""

import msgspec
import numpy as np

from chainsdask.core.errors import ChainsdaskError
from chainsdask.core.sequences import evenly
from chainsdask.web.reviewing.recordings import Recording
from chainsdask.web.reviewing.timeline import LOW_SCORE, NOTHING, doubtful_encounters, frame_scores

# More catches shorter bad stretches, and ranks a large study more slowly.
_SAMPLED_BATCHES = 6


class Quality(msgspec.Struct, frozen=True):
    unsure_share: float = 0
    """Of the sampled frames, those with a low score or, but for objects, with nothing found."""
    mean_score: float = 0
    doubtful: int = 0
    """Encounters and gaps."""
    chance_of_swap: float = 0
    fault: str = ""

    @property
    def badness(self) -> tuple[bool, float, float]:
        """The middle is the share of the recording that may be wrong. On average, a swap spoils half of it."""
        return bool(self.fault), self.unsure_share + self.chance_of_swap / 2, -self.mean_score


def quality_of(recording: Recording) -> Quality:
    header = recording.run.header
    try:
        batches = evenly(recording.batch_spans(), _SAMPLED_BATCHES)
        sampled = [results for batch in batches for results in recording.results(batch)]
        encounters = doubtful_encounters(recording)
    except ChainsdaskError as error:
        return Quality(fault=str(error))
    faults = [source.fault for source in recording.sources if source.fault]
    faults += [f"some frames could not be read: {reason}" for results in sampled for _, reason in results.faults[:1]]
    scores = np.concatenate([[], *(frame_scores(results, header) for results in sampled)])
    if header.finds == "objects":
        scores = scores[scores != NOTHING]
    return Quality(
        unsure_share=float(np.mean(scores < LOW_SCORE)) if len(scores) else 0,
        mean_score=float(scores.clip(0).mean()) if len(scores) else 1,
        doubtful=len(encounters),
        chance_of_swap=1 - float(np.prod([one.certainty for one in encounters])),
        fault=faults[0] if faults else "",
    )
