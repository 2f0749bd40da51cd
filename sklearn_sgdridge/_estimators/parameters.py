"""Validation of the constructor's parameters, and their translation for the solvers."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import partial
from numbers import Integral, Real
from typing import Any, NamedTuple, NoReturn

import numpy as np
import scipy.sparse as sp
from sklearn.utils import check_random_state

from .._data import to_host
from .._solvers import RandomSource, SolverConfig
from .._types import EPS, Array

MAX_FLOAT = float(np.finfo(np.float64).max)
SCHEDULES = "constant", "invscaling", "adaptive"
UNNAMED_FEATURES_HINT = (
    " X has no feature names, so give the factors as an array, or as a dict by column index. After "
    "a transformer, list(transformer.get_feature_names_out()).index(name) is that index."
)
DATAFRAME_HINT = ' Or pass a DataFrame, as set_output(transform="pandas") does in a Pipeline.'


class InvalidParameterError(ValueError, TypeError):
    """Both kinds, as scikit-learn's own error for an invalid parameter is."""


class Constraint(NamedTuple):
    """The values that a parameter takes: one of `options`, or a number of `types` in a range.

    scikit-learn's constraints are private, and its public `check_scalar` added 10% to small fits.
    """

    description: str
    options: tuple[str | None, ...] = ()
    types: tuple[type, ...] = ()
    minimum: float = -np.inf
    maximum: float = np.inf


def list_options(*options: str) -> Constraint:
    return Constraint("one of " + ", ".join(map(repr, options)), options)


# The concrete types come first, since isinstance is slow on abstract ones.
BOOLEAN = Constraint("True or False", types=(bool, np.bool_))
COUNT = Constraint("an integer of at least 1", types=(int, Integral, np.bool_), minimum=1)
NONNEGATIVE = Constraint("a finite number of at least 0", (), (float, int, Real), 0, MAX_FLOAT)
POSITIVE = NONNEGATIVE._replace(description="a finite number above 0", minimum=5e-324)
AVERAGE = COUNT._replace(description="True, False or an integer of at least 0", minimum=0)
FRACTION = POSITIVE._replace(description="a number above 0 and below 1", maximum=1 - EPS / 2)
SEED = Constraint(
    "None, a RandomState or an integer in [0, 2**32)", (None,), COUNT.types, 0, 2**32 - 1
)


def allow_option(option: str | None, constraint: Constraint) -> Constraint:
    description = f"{option!r} or {constraint.description}"
    return constraint._replace(description=description, options=(option, *constraint.options))


# Each scalar parameter's default and constraint. An estimator has some of them.
PARAMETERS: dict[str, tuple[Any, Constraint]] = {
    "alpha_per_target": (False, BOOLEAN),
    "average": (False, AVERAGE),
    "batch_size": ("auto", allow_option("auto", COUNT)),
    "early_stopping": (False, BOOLEAN),
    "fit_intercept": (True, BOOLEAN),
    "half_life": (None, allow_option(None, POSITIVE)),
    "keep_statistics": ("auto", allow_option("auto", BOOLEAN)),
    "learning_rate": ("auto", allow_option("auto", POSITIVE)),
    "learning_rate_schedule": ("constant", list_options(*SCHEDULES)),
    "max_iter": (None, allow_option(None, COUNT)),
    "n_iter_no_change": (3, COUNT),
    "positive": (False, BOOLEAN),
    "power_t": (0.25, NONNEGATIVE),
    "scale_alpha": (True, BOOLEAN),
    "shuffle": (True, BOOLEAN),
    "solver": ("auto", list_options("auto", "sgd", "svrg", "sdca", "cg", "direct")),
    "standardize": (False, BOOLEAN),
    "store_coef_path": ("auto", allow_option("auto", BOOLEAN)),
    "store_cv_results": (False, BOOLEAN),
    "tol": ("auto", allow_option("auto", NONNEGATIVE)),
    "validation_fraction": (0.1, FRACTION),
    "verbose": (0, COUNT._replace(description="an integer of at least 0", minimum=0)),
    "warm_start": (False, BOOLEAN),
}
DEFAULTS = {name: default for name, (default, _) in PARAMETERS.items()}
# The parameters that only "sgd" uses, except that "svrg" uses `batch_size` too.
SGD_CONTROLS = (
    "learning_rate",
    "learning_rate_schedule",
    "power_t",
    "batch_size",
    "average",
    "early_stopping",
    "validation_fraction",
    "n_iter_no_change",
    "shuffle",
)
# The solver that a control selects under solver="auto", if it has an effect on its own.
FIT_SELECTORS = {
    "learning_rate": "sgd",
    "early_stopping": "sgd",
    "average": "sgd",
    "batch_size": "svrg",
}
STREAM_SELECTORS = {"learning_rate": "sgd"}
# What replaces a value that Ridge or SGDRegressor takes, by parameter and value.
REPLACEMENTS: dict[str, dict[str | None, str]] = {
    "solver": {
        **dict.fromkeys(["cholesky", "svd"], 'solver="direct"'),
        **dict.fromkeys(["lsqr", "sparse_cg"], 'solver="cg"'),
        **dict.fromkeys(["sag", "saga"], 'solver="svrg"'),
        "lbfgs": 'solver="auto" with positive=True',
    },
    "learning_rate": {
        **{
            name: f'learning_rate_schedule="{name}", with the value of eta0 as learning_rate'
            for name in SCHEDULES
        },
        **dict.fromkeys(["optimal", "pa1", "pa2"], 'solver="sgd" with learning_rate="auto"'),
    },
    "tol": {None: "tol=0"},
}


def raise_invalid_parameter(model: Any, name: str, expected: str) -> NoReturn:
    value, advice = getattr(model, name), ""
    if isinstance(value, str | None) and (replacement := REPLACEMENTS.get(name, {}).get(value)):
        advice = f" Use {replacement}."
    raise InvalidParameterError(
        f"The {name!r} parameter of {type(model).__name__} must be {expected}. "
        f"Got {value!r} instead.{advice}"
    ) from None


def validate_parameter(model: Any, name: str, constraint: Constraint | None = None) -> Any:
    """Return the parameter: one of its options, or a Python bool, int or float."""
    value = getattr(model, name)
    description, options, types, minimum, maximum = constraint or PARAMETERS[name][1]
    if value is None or isinstance(value, str):
        if value in options:
            return value
    elif issubclass(type(value), types) and minimum <= value <= maximum:
        return types[0](value)
    raise_invalid_parameter(model, name, description)


def get_changed_parameters(model: Any, names: Iterable[str] = PARAMETERS) -> dict[str, Any]:
    """Return those of the parameters that `model` has and that differ from their defaults."""
    state, changed = vars(model), {}
    for name in [name for name in names if name in state and state[name] is not DEFAULTS[name]]:
        if (value := validate_parameter(model, name)) != DEFAULTS[name]:
            changed[name] = value
    return changed


def validate_nonnegative_array(model: Any, name: str, expected: str, values: Any = None) -> Array:
    """Return the parameter, or `values` derived from it, as a non-empty float64 vector."""
    with suppress(ValueError):  # from a ragged list
        array = np.asarray(to_host(getattr(model, name) if values is None else values))
        if array.dtype.kind in "biuf" and array.ndim <= 1 and array.size:
            array = array.astype(np.float64).ravel()
            if array.min() >= 0 and array.max() < np.inf:
                return array
    raise_invalid_parameter(model, name, expected)


def validate_alphas(model: Any, n_targets: int) -> Array:
    """Return one alpha for each target."""
    if isinstance(model.alpha, float) and 0 <= model.alpha <= MAX_FLOAT:
        return np.array([model.alpha] * n_targets)
    expected = f"a finite number of at least 0, or one for each of the {n_targets} targets"
    alphas = validate_nonnegative_array(model, "alpha", expected)
    if len(alphas) not in (1, n_targets):
        raise_invalid_parameter(model, "alpha", expected)
    return np.resize(alphas, n_targets)


def validate_penalty_factor(model: Any, features: Mapping[str, Any], X: Any) -> Array | None:
    """Return a factor for each feature. `features` holds `n_features_in_` and any names."""
    factors, n_features = model.penalty_factor, features["n_features_in_"]
    if factors is None:
        return None
    labels = list(factors.keys()) if hasattr(factors, "keys") else None  # a dict or a Series
    if labels is not None and (isinstance(factors, Mapping) or labels != list(range(len(labels)))):
        factors = _align_factors(model, labels, features, X)
    expected = f"None, a dict by feature name, or {n_features} finite numbers of at least 0"
    factors = validate_nonnegative_array(model, "penalty_factor", expected, factors)
    if len(factors) != n_features:
        raise_invalid_parameter(model, "penalty_factor", expected)
    return factors


def _align_factors(model: Any, labels: list[Any], features: Mapping[str, Any], X: Any) -> list[Any]:
    """Order labelled factors like the features. Without names, the labels are integers."""
    columns = getattr(X, "columns", range(features["n_features_in_"]))
    names = list(features.get("feature_names_in_", columns))
    factors = dict(model.penalty_factor.items())
    if unknown := sorted(set(labels) - set(names), key=str):
        hint = "" if "feature_names_in_" in features else UNNAMED_FEATURES_HINT
        if hint and not sp.issparse(X):
            hint += DATAFRAME_HINT
        raise ValueError(f"penalty_factor has labels that are not features of X: {unknown}.{hint}")
    if len(factors) < len(labels):
        raise_invalid_parameter(model, "penalty_factor", "labelled with each feature at most once")
    return [factors.get(name, 1.0) for name in names]


def build_solver_config(
    model: Any, features: Mapping[str, Any], X: Any, selectors: Mapping[str, str] = FIT_SELECTORS
) -> SolverConfig:
    """Return the configuration of the named or selected solver, without ignored controls."""
    changed = get_changed_parameters(model)
    values = {name: value for name, value in changed.items() if name in SolverConfig._fields}
    if "solver" not in values and (names := [name for name in selectors if name in values]):
        values |= {"solver": selectors[names[0]], "solver_origin": names[0]}
    if values.get("solver") != "sgd":
        # A wide stream takes SGD steps under any solver's name, and nothing else reads `shuffle`.
        kept = ("shuffle", "batch_size") if values.get("solver") == "svrg" else ("shuffle",)
        values = {name: values[name] for name in values if name not in SGD_CONTROLS or name in kept}
    elif "learning_rate" not in values:
        values.pop("learning_rate_schedule", None)
    if "standardize" in values and "learning_rate" in values:
        raise ValueError(
            "standardize=True changes the penalty, and cannot scale the steps of a numeric "
            'learning_rate. Put a StandardScaler before the model, or use learning_rate="auto".'
        )
    values["is_tol_auto"] = "tol" not in values
    seed = model.random_state
    if not isinstance(seed, np.random.RandomState):
        seed = validate_parameter(model, "random_state", SEED)
    random = RandomSource(partial(check_random_state, seed))
    return SolverConfig(
        random, penalty_factor=validate_penalty_factor(model, features, X), **values
    )
