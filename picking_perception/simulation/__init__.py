"""An orchard with exact truth."""
