"""Finding fruit in a colour image."""
