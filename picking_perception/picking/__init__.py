"""From boxes and depth to ranked pick targets."""
