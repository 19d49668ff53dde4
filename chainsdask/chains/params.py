"""The widths and gains that turn a search's neighbours into votes and chains."""

from dataclasses import dataclass

from chainsdask.chains.inference import Inference


@dataclass(frozen=True)
class InferenceParams:
    """Lengths are in units of `s`. Training chooses these on held-out frames, starting from the defaults."""

    descriptor_width: float = 0.15
    """Of the kernel on squared distance between vectors. Wider listens to more neighbours, and to worse ones."""
    reach: float = 0.5
    """Of the kernel that weights a vote down with its offset's length. Far votes are many, but imprecise."""
    bandwidth: float = 0.25
    """Of the kernel that sums votes. Wider gathers scattered votes, and merges nearby peaks."""
    source_width: float = 4.0
    """Of the kernel on a feature's position relative to the reference. Narrower trusts the training poses more."""
    link_width: float = 0.3
    """Of the kernel on the offset between two linked features. Wider allows more bending, and more false links."""
    gain: float = 0.0
    """The factor on A, whose units are arbitrary. At 0, C = I: the star model."""
    leak: float = 1.0
    """The factor on S further than one link from the reference."""
    power: float = 1.0
    """The exponent on each feature's chain weight."""
    stiffness: float = 0.0
    """The weight of the springs between parts, against the parts' own posteriors."""
    limb_weight: float = 0.0
    """The weight of the limbs between parts, likewise."""
    candidates: int = 5
    """How many peaks of each part the springs and the limbs choose among."""
    settle: bool = False
    """Whether each part then moves a little, to where its limb fits best."""
    length: int = 4
    """M, the most features in a chain."""
    inference: Inference = "mixed"
