"""The layout of a diagonal RLS stream's arrays, which its kernel and its Python code share."""

# The fields of the table, for each column. The coefficient is MOMENT / (CURVATURE + penalty), so
# that forgetting, or a new alpha, shrinks every coefficient without visiting it. STAMP identifies
# the last call that copied the column to its undo log.
MOMENT, CURVATURE, SUM, STAMP = 0, 1, 2, 3
# The fields of the scalars. SUM_PRODUCT is the coefficients times SUM, or NaN if unknown.
INTERCEPT, WEIGHT, MEAN_LEVERAGE, SUM_PRODUCT = 0, 1, 2, 3
N_FIELDS = 4
# A coefficient learned from small values may be huge. If one row multiplies its column's
# curvature by more than this, it shrinks by the excess before it can do harm.
MAX_CURVATURE_GROWTH = 4.0
