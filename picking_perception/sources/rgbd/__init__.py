"""RGB-D folders: which files make a frame, their calibration, and their depth's unit."""
