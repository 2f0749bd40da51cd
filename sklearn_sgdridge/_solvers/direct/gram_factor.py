"""Rows derived from a Gram matrix, and the pass that confirms its null space."""

import numpy as np
from scipy.linalg import lapack

from ..._data import EXACT_GRAM
from ..._linalg import compute_norms, factorize_pivoted, get_random_vectors, is_dependence_exact
from ..._types import EPS, TINY, Array
from ..systems import PrimalSystem


def has_underflow(system: PrimalSystem) -> bool:
    """Return whether a column that matters is so small that its squares were lost."""
    return bool(system.rhs[:, system.diagonal < TINY / EPS].any())


def is_null_space(system: PrimalSystem, V: Array) -> bool:
    """Return whether X v is zero to within rounding, for each row v of V (m, size)."""
    column_norms = compute_norms(V * np.sqrt(system.raw_diagonal))
    return is_dependence_exact(system.compute_prediction_norms(V), column_norms)


def factorize_dependent_gram(system: PrimalSystem) -> tuple[Array, Array] | None:
    """Return rows from the Gram matrix, if its columns are exactly dependent or clearly not."""
    if system.products.has_factor or has_underflow(system):
        return None
    factor = factorize_pivoted(system.get_gram(EXACT_GRAM), system.rhs)
    if not factor.is_well_conditioned:
        return None
    if len(basic := factor.basic_columns) < system.size:
        scales = np.sqrt(system.raw_diagonal)
        null = np.where(scales > 0, get_random_vectors(system.size) / scales, 0.0)
        null[:, basic] -= lapack.dtrtrs(factor.X[:, basic], factor.X @ null.T)[0].T
        if not is_null_space(system, null):
            return None
    return factor.X, factor.Y
