"""Access to a fitted model's posterior, with the errors for models that have none."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._runtime.threads import ThreadPoolContext
from .._streaming import ExactStream
from .._streaming.posterior import Posterior
from .convergence_warning import warn_at_caller

# The distance of `coef_` from the posterior mean, in standard errors, above which coverage is lost.
MAX_STANDARDIZED_ERROR = 0.25


def get_posterior(model: Any) -> Posterior:
    model = model._solve_deferred()
    check_is_fitted(model, "coef_")
    if model.positive:
        raise ValueError("Standard errors are not defined with positive=True.")
    stream = vars(model).get("_stream")
    # A plain fit sets no alphas: whether its statistics are exact depends on the size of the data.
    if not isinstance(stream, ExactStream) or stream.alphas is None or stream.is_estimate:
        raise ValueError(
            "Standard errors need exact statistics of the training rows. Fit an SGDRidge with "
            "keep_statistics=True. partial_fit with SGD steps discards those statistics."
        )
    with ThreadPoolContext():
        posterior = stream.get_posterior()
    if getattr(model, "solver_", None) == "sgd":
        limits = MAX_STANDARDIZED_ERROR * np.sqrt(posterior.compute_coef_variances())
        if ((np.abs(model.coef_ - posterior.coef) > limits) & (limits > 0)).any():
            warn_at_caller(
                f"coef_ is more than {MAX_STANDARDIZED_ERROR} standard errors from the exact "
                'solution, which the intervals assume. Use solver="direct".'
            )
    return posterior
