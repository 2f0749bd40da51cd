"""Lets threads read a model while one of them trains it.

Training replaces the model's `__dict__` in one step, so a reader that keeps the old one sees the
model of one completed call. Only a stream that is updated in place makes its readers wait.
"""

import os
import threading
from collections.abc import Callable
from functools import wraps
from typing import Any, Concatenate
from weakref import finalize

type ModelFunction[Model, **P, T] = Callable[Concatenate[Model, P], T]

# Outside the models, since a lock can be neither copied nor saved. By `id`, since a subclass that
# defines `__eq__` is not hashable.
_locks: dict[int, Any] = {}

if hasattr(os, "register_at_fork"):  # a child lacks the threads that would release the locks
    os.register_at_fork(after_in_child=_locks.clear)


def get_lock(model: Any) -> Any:
    if (key := id(model)) not in _locks:
        finalize(model, _locks.pop, key, None)
    return _locks.setdefault(key, threading.RLock())


def build_model[Model](model_class: type[Model], state: dict[str, Any]) -> Model:
    """Return a model whose `__dict__` is `state`."""
    model = object.__new__(model_class)
    model.__dict__ = state
    return model


def run_on_snapshot[Model, **P, T](
    function: ModelFunction[Model, P, T],
) -> ModelFunction[Model, P, T]:
    """Decorate a function that reads a model, so that training cannot change what it sees."""

    @wraps(function)
    def read_snapshot(model: Model, /, *args: P.args, **kwargs: P.kwargs) -> T:
        state = vars(model)
        if "_stream" not in state or not state["_stream"].is_updated_in_place:
            return function(build_model(type(model), state), *args, **kwargs)
        with get_lock(model):
            return function(build_model(type(model), vars(model)), *args, **kwargs)

    return read_snapshot


def run_exclusively[Model, **P, T](
    method: ModelFunction[Model, P, T],
) -> ModelFunction[Model, P, T]:
    """Decorate a method that builds on a model's state, so that its calls run one at a time."""

    @wraps(method)
    def call_with_lock(model: Model, /, *args: P.args, **kwargs: P.kwargs) -> T:
        with get_lock(model):
            return method(model, *args, **kwargs)

    return call_with_lock
