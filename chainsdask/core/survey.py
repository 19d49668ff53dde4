"""What a model's labelled poses cover, as it is stored with the model."""

import msgspec


class Survey(msgspec.Struct, frozen=True, kw_only=True):
    poses: int
    placed: list[int]
    """For each part, how many of the poses give it a place."""
    lengths: tuple[float, float, float]
    """Of a short pose, the usual one and a long one, in pixels. A pose of one part has none."""
    widest_turn: float
    """Nearly all the poses face within this many degrees of their usual heading."""
    unpaired: list[str]
    """The parts that keep left and right from being paired by name."""
    looks_right_mirrored: bool

    @property
    def placed_share(self) -> float:
        return sum(self.placed) / (self.poses * len(self.placed))
