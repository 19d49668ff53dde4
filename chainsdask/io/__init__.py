"""Frames, label formats and exports."""
