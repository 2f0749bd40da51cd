"""The data of the demo."""

from pathlib import Path

import numpy as np

from ._types import Array

__all__ = ["load_demo"]


def load_demo() -> tuple[Array, Array, Array, Array]:
    """Load the synthetic rows of the article that this project began with.

    They are from James McCaffrey's blog post "Ridge Regression From Scratch Using Python With
    SGD Training". The order is that of :func:`~sklearn.model_selection.train_test_split`.

    Returns
    -------
    X_train : ndarray of shape (200, 5)
        The training rows.
    X_test : ndarray of shape (40, 5)
        The test rows.
    y_train : ndarray of shape (200,)
        The training targets.
    y_test : ndarray of shape (40,)
        The test targets.
    """
    # A wheel has the directory inside the package; a checkout has it beside the package.
    package = Path(__file__).parent
    directory = package / "data" if (package / "data").is_dir() else package.parent / "data"
    train, test = (
        np.loadtxt(directory / f"synthetic_{name}.txt", delimiter=",")
        for name in ("train_200", "test_40")
    )
    return train[:, :-1].copy(), test[:, :-1].copy(), train[:, -1].copy(), test[:, -1].copy()
