"""Labels for many pictures, from a few labelled examples."""
