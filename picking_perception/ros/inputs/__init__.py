"""The node's live sources of frames."""
