import os

import pytest
from hypothesis import HealthCheck, is_hypothesis_test, settings

from .covering import find_redundant_items

# Idle BLAS threads spin by default, on the cores that the other test workers need.
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
# The choice of solver depends on the thread count above two.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "2")

# Examples are deterministic. There is no deadline, since a first call may compile kernels.
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.register_profile("short", settings.get_profile("seeded"), max_examples=10)


def is_default_run(config):
    return config.getoption("markexpr") == "not exhaustive"


def pytest_configure(config):
    settings.load_profile("short" if is_default_run(config) else "seeded")


@pytest.hookimpl(tryfirst=True)  # before -m and -k deselect items
def pytest_collection_modifyitems(config, items):
    for item in find_redundant_items(items):
        item.add_marker(pytest.mark.exhaustive)
    if not is_default_run(config):  # `-m exhaustive` repeats the properties with all examples
        for item in items:
            if is_hypothesis_test(getattr(item, "obj", None)):
                item.add_marker(pytest.mark.exhaustive)
