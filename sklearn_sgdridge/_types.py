"""Type aliases and floating-point constants."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
type Matrix = Any  # a NumPy array or a CSR matrix

EPS = float(np.finfo(np.float64).eps)
TINY = float(np.finfo(np.float64).tiny)
