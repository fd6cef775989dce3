"""The libraries that run a model, one file each."""
