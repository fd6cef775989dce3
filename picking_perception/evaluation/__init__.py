"""Scores for detection, counting and 3D."""
