"""The backend for rows on Dask's workers. Importing this imports Dask."""

from .matrix import (
    NO_SAMPLES_MESSAGE,
    PERSIST_ADVICE,
    ChunkSizeError,
    DaskMatrix,
    share_between_tasks,
)

__all__ = [
    "NO_SAMPLES_MESSAGE",
    "PERSIST_ADVICE",
    "ChunkSizeError",
    "DaskMatrix",
    "share_between_tasks",
]
