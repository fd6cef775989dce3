"""Writing the pick log, and telling what it holds."""
