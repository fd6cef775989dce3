import numpy as np
from pycocotools import mask

from picking_perception.datasets.masks import detected_run_lengths


def test_run_lengths_are_those_of_pycocotools_also_at_the_edges_of_the_image():
    random, (width, height) = np.random.default_rng(0), (5, 4)
    for _ in range(400):
        (x1, x2), (y1, y2) = (np.sort(random.integers(0, side + 1, 2)) for side in (width, height))
        grid = random.random((max(y2 - y1, 1), max(x2 - x1, 1))) < random.uniform(0, 1.3)
        whole = np.zeros((height, width), np.uint8, order="F")
        whole[y1:y2, x1:x2] = grid
        found = detected_run_lengths(grid, np.array([x1, y1, x2, y2], float), width, height)
        assert found["counts"] == mask.encode(whole)["counts"].decode()
