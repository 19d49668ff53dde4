"""The vectors that an index holds: 64 signed bytes, so that each is one cache line."""

DIMENSIONS = 64
STEPS = 200
"""Integer steps to a unit of length. Vectors are about one unit long, so a component is seldom clipped."""
