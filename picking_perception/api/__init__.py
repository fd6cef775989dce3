"""The Python API: arrays in, targets out."""
