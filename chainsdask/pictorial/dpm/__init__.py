"""Whole objects as HOG templates: the Dalal-Triggs detector, and deformable part models."""
