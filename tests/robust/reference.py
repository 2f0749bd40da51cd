"""The Huber minimizer by an interior-point method, which shares no idea with the package's."""

from functools import partial

import numpy as np

from ..reference import to_dense


def solve_huber_reference(X, y, alpha=1e-4, epsilon=1.35, weights=None, fit_intercept=True):
    """Return (coef, intercept, scale). `alpha` is a number, or one for each feature.

    It follows the central path of the dual, max 2 u'Sy - |X'Su|^2 / alpha over |u| <= epsilon and
    u'Su <= sum(s), whose last multiplier is the scale.
    """
    X, weights = to_dense(X), np.ones(len(y)) if weights is None else np.asarray(weights, float)
    X, y, s = X[weights > 0], np.asarray(y, float)[weights > 0], weights[weights > 0]
    find_median = partial(np.quantile, q=0.5, method="inverted_cdf")
    x_mean, y_median = X.mean(axis=0) * fit_intercept, find_median(y, weights=s) * fit_intercept
    A = np.column_stack([X - x_mean, np.ones((len(y), int(fit_intercept)))])
    penalty = np.append(np.broadcast_to(alpha, X.shape[1]), np.zeros(int(fit_intercept)))
    y = y - y_median
    spread = find_median(np.abs(y), weights=s * (y != 0))
    w, u, scale = np.zeros(A.shape[1]), np.zeros(len(y)), spread
    slacks = np.concatenate([np.full(2 * len(y), epsilon), [s.sum()]])
    multipliers = np.concatenate([np.maximum(y, 0), np.maximum(-y, 0), [0]]) + spread
    counts = np.concatenate([s, s, [1 / 2]])
    for _ in range(400):
        if (mu := counts @ (slacks * multipliers) / counts.sum()) < 1e-14 * spread:
            break
        goals = 0.3 * mu * np.concatenate([np.ones(2 * len(y)), [s.mean()]]) / slacks
        upper, lower, scale = *np.split(multipliers[:-1] / slacks[:-1], 2), multipliers[-1]
        h = 1 / (scale + upper + lower)
        r = y - A @ w - scale * u - np.subtract(*np.split(goals[:-1], 2))
        rows = np.vstack([np.sqrt(s * h)[:, None] * A, np.diag(np.sqrt(penalty))])
        rhs = np.vstack(
            [
                np.sqrt(s * h)[:, None] * np.column_stack([r + u / h, -u]),
                np.column_stack([-np.sqrt(penalty) * w, 0 * w]),
            ]
        )
        norms, order = np.linalg.norm(rows, axis=0), np.argsort(-np.abs(rows).max(axis=1))
        Q, R = np.linalg.qr(rows[order] / norms)
        dw = np.linalg.solve(R, Q.T @ rhs[order]) / norms[:, None]
        du = h[:, None] * (np.column_stack([r, -u]) - A @ dw)
        ball = np.array([s.sum() - s @ u**2 - slacks[-1], 0]) - 2 * (s * u) @ du
        ratio = scale / slacks[-1]
        mixing = np.array([1, (goals[-1] - scale - ratio * ball[0]) / (1 + ratio * ball[1])])
        d_slacks = np.concatenate([-du @ mixing, du @ mixing, [ball @ mixing]])
        d_multipliers = goals - multipliers * (1 + d_slacks / slacks)
        size = 1 / max(
            1, (-d_slacks / slacks).max() / 0.95, (-d_multipliers / multipliers).max() / 0.95
        )
        w, u = w + size * dw @ mixing, u + size * du @ mixing
        slacks, multipliers = slacks + size * d_slacks, multipliers + size * d_multipliers
    else:
        raise RuntimeError("The reference did not converge.")
    coef = w[: X.shape[1]]
    return coef, y_median + w[X.shape[1] :].sum() - x_mean @ coef, multipliers[-1]
