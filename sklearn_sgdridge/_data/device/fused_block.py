"""Blocks of a large PyTorch tensor on an NVIDIA GPU, with one target, read by Triton kernels."""

import logging
from functools import cached_property
from importlib import import_module
from math import ceil, gcd
from typing import Any

import numpy as np
import torch

from ..._types import Array
from . import fused_support
from .array import Tensor, to_host
from .block import DeviceBlock

# Launch parameters that give a thread 8 to 16 values, so that its float64 sums fit in registers.
PRODUCT_TILE_VALUES, PRODUCT_VALUES_PER_WARP, PROGRAMS_PER_PROCESSOR = 4096, 512, 4
HASH_TILE_ROWS, HASH_TILE_COLUMNS = 8, 128
N_STAGES = 3
# Each stage but one buffers a tile in shared memory, of which some supported GPUs have only 99 KiB.
MAX_BUFFERED_BYTES = 2**16
# One load instruction reads this many float32 values.
VECTOR_SIZE = 4


class FusedBlock(DeviceBlock):
    """It covers all rows of X."""

    @cached_property
    def _shifted_target(self) -> Tensor:
        """Return y - origin, of shape (n, 1), without the weights."""
        return self._read_shifted_targets(slice(None)).contiguous()

    def _launch(self, name: str, n_programs: int, *arguments: Any, **options: Any) -> bool:
        """Run the kernel `name`, and return whether Triton could."""
        X, group = self.X.tensor, gcd(self.n_features, VECTOR_SIZE)
        roots = None if self._weight_roots is None else self._weight_roots.tensor
        leading, sizes = (X, self._device_origin, roots), (self.stop, self.n_features // group)
        tile_bytes = options["ROWS"] * options["COLUMNS"] * X.itemsize
        options["STAGES"] = min(N_STAGES, 1 + MAX_BUFFERED_BYTES // tile_bytes)
        if fused_support.has_failed.is_set():
            return False
        try:
            kernel = getattr(import_module(".fused_kernels", __package__), name)
            with torch.cuda.device(X.device):
                kernel[n_programs,](
                    *leading, *arguments, *sizes, group, enable_fp_fusion=True, **options
                )
        except Exception:  # a missing Triton, C compiler or header each raise another class
            logging.getLogger(__name__).info("Using the portable path from now on.", exc_info=True)
            fused_support.has_failed.set()
            return False
        return True

    def _allocate(self, *shape: int) -> Tensor:
        return torch.empty(shape, dtype=torch.float64, device=self.X.tensor.device)

    def _compute_normal_product(
        self, V: Array, shift: Array, targets: Array, ranges: Array
    ) -> tuple[Array, Array, Array]:
        if len(V) > 1 or ranges.tolist() != [[0, self.stop]]:
            return super()._compute_normal_product(V, shift, targets, ranges)
        n_columns = 1 << (self.n_features - 1).bit_length()
        n_rows = max(PRODUCT_TILE_VALUES // n_columns, 1)
        properties = torch.cuda.get_device_properties(self.X.tensor.device)
        out = self._allocate(
            PROGRAMS_PER_PROCESSOR * properties.multi_processor_count, self.n_features + 2
        )
        y, model = self._shifted_target if len(targets) else None, self._upload(np.append(V, shift))
        n_warps = n_rows * n_columns // PRODUCT_VALUES_PER_WARP
        options = {"ROWS": n_rows, "COLUMNS": n_columns, "num_warps": n_warps}
        if not self._launch("sum_normal_product", len(out), y, model, out, **options):
            return super()._compute_normal_product(V, shift, targets, ranges)
        result = to_host(out.sum(dim=0))
        return result[None, :-2], result[-2:-1], result[-1:]

    def _hash_ranges(
        self, starts: Array, n_rows: int, rng: np.random.Generator, moments: Array | None
    ) -> tuple[Tensor, Tensor]:
        d, (signs, offsets) = self.n_features, self._draw_signs(rng, len(starts), n_rows)
        inputs = self._shifted_target, signs, self._upload(np.column_stack([starts, offsets]))
        buckets, ones = self._allocate(n_rows, d), self._allocate(n_rows, 1)
        sums = self._allocate(ceil(n_rows / HASH_TILE_ROWS), 3, d)
        if not self._launch(
            "hash_ranges",
            len(sums) * ceil(d / HASH_TILE_COLUMNS),
            *(*inputs, buckets, ones, sums, len(starts), n_rows),
            ROWS=HASH_TILE_ROWS,
            COLUMNS=HASH_TILE_COLUMNS,
        ):
            return super()._hash_ranges(starts, n_rows, rng, moments)
        if moments is not None:
            moments += to_host(sums.sum(dim=0))
        return buckets, ones
