import os

from hypothesis import HealthCheck, settings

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
settings.load_profile("seeded")
