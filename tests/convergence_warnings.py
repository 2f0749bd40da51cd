"""Assertions on ConvergenceWarning, for fits that warn only with some parameters."""

import warnings
from contextlib import contextmanager

from sklearn.exceptions import ConvergenceWarning


@contextmanager
def record_convergence_warnings():
    """Yield a list that holds the message of each ConvergenceWarning once the block has ended."""
    messages = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ConvergenceWarning)
        yield messages
    messages += [str(each.message) for each in caught if each.category is ConvergenceWarning]


@contextmanager
def assert_warns_if_approximate(model):
    """Assert that `partial_fit` warns if and only if it sets `solver_` to "approximate"."""
    with record_convergence_warnings() as messages:
        yield
    assert bool(messages) == (model.solver_ == "approximate")
    assert all(message.startswith("partial_fit continues from an estimate") for message in messages)
