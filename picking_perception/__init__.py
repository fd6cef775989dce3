"""RGB-D frames in, 3D pick targets out."""
