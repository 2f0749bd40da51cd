"""Which kind of stream a fit leaves, and which one takes the next chunk."""

from collections.abc import Callable
from dataclasses import replace

from .._data import DesignMatrix, is_device_array
from .._solvers import MAX_CHEAP_GRAM_FEATURES, MAX_GRAM_SIZE, SolverResult, check_solver_supported
from .forgetting import sum_decay_factors
from .gram.estimate import GramEstimate
from .gram.stream import MAX_EXACT_FEATURES, GramStream
from .sgd.column_sums import ColumnSums
from .sgd.stream import SGDStream
from .state import (
    Chunk,
    Stream,
    StreamSettings,
    estimate_curvature_scale,
    statistics_from_dict,
    statistics_to_dict,
)


def get_max_exact_features(solver: str) -> int:
    return {"sgd": 0, "direct": MAX_GRAM_SIZE}.get(solver, MAX_EXACT_FEATURES)


def check_gram_size(
    n_features: int,
    cause: str = "keep_statistics=True",
    advice: str = "Leave that parameter at its default.",
) -> None:
    if n_features > MAX_GRAM_SIZE:
        raise ValueError(
            f"{cause} needs a Gram matrix, so it takes at most {MAX_GRAM_SIZE} features. Got "
            f"{n_features}. {advice}"
        )


def needs_curvature(n_features: int) -> bool:
    """Return whether `start_stream_from_fit` may lack a Gram matrix and not form one itself."""
    return MAX_CHEAP_GRAM_FEATURES < n_features <= MAX_EXACT_FEATURES


def start_stream_from_fit(
    matrix: DesignMatrix, result: SolverResult, settings: StreamSettings, make_exact: bool
) -> Stream:
    """Return the state from which `partial_fit` continues.

    Without `make_exact`, it costs a pass only after a named solver on narrow or small data.
    """
    statistics = result.statistics
    assert statistics is not None
    n_samples, d, fit_intercept = (
        matrix.shape.n_samples,
        matrix.shape.n_features,
        matrix.fit_intercept,
    )
    if make_exact:
        source = matrix.with_statistics(statistics) if statistics.is_exact else matrix
        return replace(GramStream(fit_intercept).add_rows(source, settings), is_checkpoint=False)
    if d > get_max_exact_features(settings.config.solver):
        return SGDStream(fit_intercept, _summarize_columns(result, fit_intercept))
    is_small_copy = n_samples < d and (result.solver == "direct" or not matrix.shape.is_sparse)
    if not statistics.is_exact and is_small_copy and matrix.shape.is_local:
        factor = matrix.with_statistics(statistics).compute_factor()  # the rows themselves
        statistics = statistics._replace(gram=None, factor=factor, is_exact=True)
    if statistics.gram is None and statistics.factor is None and d <= MAX_CHEAP_GRAM_FEATURES:
        gram = matrix.with_statistics(statistics).compute_gram()
        statistics = statistics._replace(gram=gram, is_exact=True)
    decay_sums = sum_decay_factors(matrix, statistics.n_samples, settings.half_life)
    stream = GramStream(
        fit_intercept, statistics, is_checkpoint=False, n_rows=n_samples, decay_sums=decay_sums
    )
    if statistics.is_exact:
        return stream
    penalty = settings.alphas[:, None] * settings.config.get_alpha_scale(statistics.total_weight)
    if (factors := settings.get_penalty_factor(statistics)) is not None:
        penalty = penalty * factors
    return replace(stream, estimate=GramEstimate(result.curvature, result.coef.copy(), penalty))


def update_stream(
    stream: Stream | None,
    chunk: Chunk,
    settings: StreamSettings,
    make_exact: bool,
    was_read: bool,
    get_model: Callable[[], SolverResult | None],
) -> tuple[Stream, SolverResult | None]:
    """Return the state with `chunk`, and the model unless its solve has been deferred.

    `was_read` says whether the model has been read since the last call.
    `get_model()` returns the current model as a SolverResult, or None if there is none.
    """
    config, (_, d) = settings.config, chunk.X.shape
    solver, fit_intercept = config.solver, settings.fit_intercept
    if stream is not None and stream.fit_intercept != fit_intercept:
        raise ValueError("fit_intercept cannot change during a stream. Start anew with fit.")
    exact_cause = "keep_statistics=True" if make_exact else 'solver="direct"'
    if make_exact or solver == "direct":
        check_gram_size(d, exact_cause)
    if solver == "sgd":
        check_solver_supported(chunk.shape, config)
    elif isinstance(stream, SGDStream) and stream.has_lost_products:
        raise ValueError(
            "This model was saved without the statistics that partial_fit needs. Fit it with "
            'keep_statistics=True before saving, or set solver="sgd" to continue by SGD steps.'
        )
    elif isinstance(stream, GramStream):
        return stream.update(chunk, settings, was_read)
    elif stream is None and (make_exact or d <= get_max_exact_features(solver)):
        return GramStream(fit_intercept).update(chunk, settings, was_read)
    elif make_exact or solver == "direct":
        raise ValueError(
            f"{exact_cause} needs the statistics of the earlier rows, which this model has not "
            'kept. Fit it with keep_statistics=True, or set solver="sgd" to continue by SGD steps.'
        )
    if config.standardize:
        raise ValueError(
            "standardize=True needs an exact stream, but this one takes SGD steps: it has "
            f'solver="sgd", or more than {MAX_EXACT_FEATURES} features. Scale the chunks with a '
            "fitted StandardScaler instead."
        )
    if is_device_array(chunk.X):
        raise ValueError(
            f"This stream of {d} features takes row-by-row steps, which do not run on a device. "
            f"partial_fit on a device takes {MAX_EXACT_FEATURES} features, or {MAX_GRAM_SIZE} with "
            'solver="direct" from the first call.'
        )
    return SGDStream.continue_stream(stream, chunk, settings, get_model)


def _summarize_columns(result: SolverResult, fit_intercept: bool) -> ColumnSums:
    statistics = result.statistics
    assert statistics is not None
    coef = result.coef if result.columns is None else result.coef[:, result.columns]
    sums = statistics_from_dict(statistics_to_dict(statistics.drop_products()))
    scale, n_features = estimate_curvature_scale(statistics, coef), result.coef.shape[1]
    return ColumnSums(fit_intercept, sums, scale, columns=result.columns, n_features=n_features)
