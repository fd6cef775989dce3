"""How the node fares, and saying so."""
