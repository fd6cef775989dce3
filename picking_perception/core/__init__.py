"""The types that pass between stages, and what every stage shares."""
