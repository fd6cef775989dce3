"""Which fruit may be picked, by which path, and in what order."""
