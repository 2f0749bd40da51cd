"""Threads and numba compilation."""
