"""A DeepLabCut project, opened for editing. Losing no label comes before all else here."""
