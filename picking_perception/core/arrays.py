"""Names for the array types that cross module boundaries."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
# Quoted, because NumPy 1.21 cannot subscript its scalar types.
Floats: TypeAlias = NDArray["np.floating[Any]"]
Ints: TypeAlias = NDArray["np.integer[Any]"]
Bools: TypeAlias = NDArray[np.bool_]
Image: TypeAlias = NDArray[Any]
"""Height x width x 3, uint8, in RGB order."""
Pose: TypeAlias = NDArray["np.floating[Any]"]
"""A 4 x 4 rigid transform. `a_from_b @ point_in_b` is the point in frame a."""
