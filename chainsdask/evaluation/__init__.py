"""Matching detections to labels, and the measures made from the matches."""
