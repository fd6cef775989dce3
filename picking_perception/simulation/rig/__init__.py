"""The real node in a process of its own, fed with simulated frames."""
