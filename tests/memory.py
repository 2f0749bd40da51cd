"""Memory measurement."""

import tracemalloc

from threadpoolctl import threadpool_limits


def measure_peak_bytes(function, warm_up=True):
    """Return the peak traced memory on two threads, since buffers are allocated per thread."""
    with threadpool_limits(2):
        if warm_up:  # exclude kernel compilation from the measurement
            function()
        tracemalloc.start()
        try:
            function()
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
