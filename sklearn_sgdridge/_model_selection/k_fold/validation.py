"""Cross-validation on explicit splits: each training fold is solved for all alphas."""

import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..._runtime import get_thread_count, parallel_map
from ..._solvers import RandomSource, SolverResult
from ..._types import Array
from ..calibration import MIN_CUT_ROWS, RowSample, sample_rows
from ..path import RidgePath
from ..row_passes import compute_squared_errors
from .fold_data import FoldData
from .splits import Split

# With fewer values than this in X, a fold is over before a thread has started.
MIN_THREADED_VALUES = 2**16
# The folds' decompositions are kept for later alphas, up to MAX_CACHED_VALUES (1 GiB) in all. Each
# holds a weight for every row, so at most MAX_CACHED_FOLDS are kept, which covers common searches.
MAX_CACHED_VALUES, MAX_CACHED_FOLDS = 2**27, 10
# The errors of the test rows' predictions are nearly independent, so a score's error is smaller by
# the square root of their number. On `reviews` and `movielens` it was smaller by 500 or more.
MAX_SCORE_ERROR_RATIO = 100
# Predictions for a temperature need two digits.
SAMPLE_TOLERANCE = 1e-2
# `verbose` reports each fold once the search has run for this many seconds.
MIN_PROGRESS_SECONDS = 2.0


class KFoldValidation:
    def __init__(self, path: RidgePath, data: FoldData, splits: list[Split], verbose: bool) -> None:
        """`path` is that of all rows, and the folds' paths take their settings from it."""
        self.path, self.data, self.splits, self.verbose = path, data, splits, verbose
        self.matrix = data.matrix  # the rows, of which `path` may hold only the statistics
        self.seeds = [path.config.random.draw_seed() for _ in splits]  # folds run concurrently
        self.results: list[SolverResult] = []
        self.paths: dict[int, RidgePath] = {}
        self.min_alphas: list[float] = []
        self.start_time = time.monotonic()
        has_zeros = self.matrix.statistics.n_samples < self.matrix.shape.n_samples
        if has_zeros and not all(
            data.summarize_targets(split.training_counts).total_weight for split in splits
        ):
            raise ValueError("sample_weight is zero for every row of a training fold.")

    def get_alpha_range(self) -> tuple[float, float]:
        """Return that of all rows, lowered where a fold has smaller eigenvalues."""
        lower, upper = self.path.get_alpha_range()
        return min([lower, *self.min_alphas]), upper

    def compute_squared_errors(self, alphas: Array) -> Array:
        """Return the weighted sums, of shape (n_folds, n_alphas, n_targets)."""

        def compute_errors(path: RidgePath, rows: Array) -> Array:
            test = self.data.get_test_matrix(rows, path.matrix.statistics)
            errors = np.empty((len(alphas), test.shape.n_targets))
            tol = path.config.tol * min(len(rows) ** 0.5, MAX_SCORE_ERROR_RATIO)
            for indices, targets, coef in path.iter_batches(alphas, tol):
                errors[indices, targets] = compute_squared_errors(test, coef, targets)
            return errors

        return np.array(self.map_folds(compute_errors))

    def predict(self, alphas: Array) -> Array:
        """Return the out-of-fold predictions (n_alphas, n_targets, n); NaN for untested rows."""
        n_samples, n_targets = self.matrix.shape.n_samples, self.matrix.shape.n_targets
        predictions = np.full((len(alphas), n_targets, n_samples), np.nan)

        def fill_rows(path: RidgePath, rows: Array) -> None:
            predictions[:, :, rows] = path.predict(self.matrix, rows, alphas)

        self.map_folds(fill_rows)
        return predictions

    def predict_sample(self, alpha: Array) -> tuple[RowSample, Array]:
        """Return a sample of the test rows, and its predictions (k, m) at `alpha` (1,)."""
        is_tested = np.zeros(self.matrix.shape.n_samples, bool)
        for split in self.splits:
            is_tested[split.test] = True
        sample = sample_rows(self.data.scale_rows(is_tested))
        parts: list[tuple[Array, Array]] = []
        for fold in np.random.default_rng(0).permutation(len(self.splits)).tolist():
            if len(indices := np.flatnonzero(np.isin(sample.rows, self.splits[fold].test))):
                path = self._get_path(fold)
                path.config = path.config._replace(tol=max(path.config.tol, SAMPLE_TOLERANCE))
                path.results = []  # the search's `tol` does not apply to these solves
                parts.append((indices, path.predict(self.matrix, sample.rows[indices], alpha)[0]))
            n_rows = sum(len(indices) for indices, _ in parts)
            if n_rows >= len(sample.rows) or (
                len(parts) >= MAX_CACHED_FOLDS and n_rows >= MIN_CUT_ROWS
            ):
                break
        parts.append((sample.rows[:0], sample.targets.T[:, :0]))
        indices, predictions = map(np.hstack, zip(*parts, strict=True))
        return sample.select(indices), predictions

    def map_folds[T](
        self, function: Callable[[RidgePath, Array], T], is_thread_safe: bool = True
    ) -> list[T]:
        """Apply `function` to each fold's path and test rows."""
        shape, folds = self.matrix.shape, range(len(self.splits))

        def run_fold(fold: int) -> T:
            path = self._get_path(fold)
            result = function(path, self.splits[fold].test)
            if "spectrum" in vars(path) and not path.min_alpha:
                self.min_alphas.append(path.get_alpha_range()[0])
            if (
                self.verbose
                and (elapsed := time.monotonic() - self.start_time) > MIN_PROGRESS_SECONDS
            ):
                print(f"fold {fold + 1} of {len(folds)} finished after {elapsed:.1f} s", flush=True)
            return result

        # Folds that would leave threads idle run one at a time, each with all threads.
        n_parallel = len(folds) - len(folds) % get_thread_count()
        if not (
            is_thread_safe and shape.is_in_host_memory and shape.n_entries >= MIN_THREADED_VALUES
        ):
            n_parallel = 0
        return parallel_map(run_fold, folds[:n_parallel]) + list(map(run_fold, folds[n_parallel:]))

    def _get_path(self, fold: int) -> RidgePath:
        if fold in self.paths:
            return self.paths[fold]
        matrix = self.data.get_training_matrix(self.splits[fold])
        config = self.path.config._replace(random=RandomSource.from_seed(self.seeds[fold]))
        path = replace(self.path, matrix=matrix, config=config, results=self.results)
        shape = matrix.shape
        n, d, k = shape.n_samples, shape.n_features, shape.n_targets
        size = n + k * d + (0 if path.method == "iterative" else 3 * min(n, d) ** 2)
        if fold < MAX_CACHED_FOLDS and (fold + 1) * size <= MAX_CACHED_VALUES:
            self.paths[fold] = path
        return path
