"""Labelled images, in the formats that labelling tools write."""
