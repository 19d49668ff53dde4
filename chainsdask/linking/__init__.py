"""Identities, and paths over time."""
