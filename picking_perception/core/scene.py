"""What each part of an image shows: the scene map."""

from dataclasses import dataclass
from enum import IntEnum

import cv2
import numpy as np

from picking_perception.core.arrays import Array, Floats


class Material(IntEnum):
    RIGID = 0
    """Wood, wire and machines, and whatever is not known to be something else."""
    LEAF = 1
    FRUIT = 2
    PERSON = 3
    SKY = 4
    """Tells a hole in the depth that is far away from one that is too near to measure."""


@dataclass(frozen=True)
class SceneMap:
    """A Material for each cell of a grid that lies over the image."""

    cells: Array
    cell_size: tuple[float, float] = (1.0, 1.0)
    """Width and height, in pixels."""
    corner: tuple[float, float] = (0.0, 0.0)
    """Where the first cell begins, measured from the image's corner."""

    @classmethod
    def unknown(cls) -> "SceneMap":
        return cls(np.full((1, 1), Material.RIGID, np.uint8))

    def at(self, pixels: Floats) -> Array:
        """The materials at pixels (2, ...). What lies outside the grid is RIGID."""
        rows, columns = self.cells.shape
        x, y = (
            np.floor((along - np.float32(start)) * np.float32(1 / size)).astype(np.int32)
            for along, start, size in zip(pixels, self.corner, self.cell_size, strict=True)
        )
        # Read as unsigned, a negative number is too large as well.
        within = (x.view(np.uint32) < columns) & (y.view(np.uint32) < rows)
        return np.asarray(self.cells.take((y * columns + x) * within) * within)

    def middles(self, rows: Array, columns: Array) -> Floats:
        """The pixels (2, n) in the middle of those cells."""
        cells = np.column_stack([columns, rows]) + 0.5
        return np.asarray((cells * self.cell_size + self.corner).T, np.float32)

    def picture(self, width: int, height: int) -> Array:
        """A value for each pixel, as `detect --scene` writes it. The sky counts as unknown."""
        cells = np.where(self.cells == Material.SKY, np.uint8(Material.RIGID), self.cells)
        first = np.add(self.corner, np.divide(self.cell_size, 2)) - 0.5
        move = np.column_stack([np.diag(self.cell_size), first])
        return cv2.warpAffine(
            cells, move, (width, height), None, cv2.INTER_NEAREST, cv2.BORDER_REPLICATE
        )
