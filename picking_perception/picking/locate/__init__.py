"""From boxes, masks and depth to each fruit's centre and size."""
