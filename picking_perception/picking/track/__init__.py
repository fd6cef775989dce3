"""One identity and one estimate for each fruit, from frame to frame."""
