"""Structure-preserving tracking (Zhang and van der Maaten, 2013)."""
