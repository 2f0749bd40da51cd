"""Dask collections. Importing this imports Dask."""

from .inputs import (
    average_chunk_scores,
    count_dask_labels,
    map_row_chunks,
    prepare_dask_matrix,
    score_dask,
)

__all__ = [
    "average_chunk_scores",
    "count_dask_labels",
    "map_row_chunks",
    "prepare_dask_matrix",
    "score_dask",
]
