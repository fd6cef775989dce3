"""Handing fruit to arms: claims, their guards, and what other nodes have claimed."""
