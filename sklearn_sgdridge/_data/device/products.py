"""Sums of outer products of rows, arranged so that a GPU computes them at its full speed."""

from .array import Tensor, get_namespace

# A GPU gives each multiprocessor one tile of a product's output, of this many rows and columns.
OUTPUT_TILE_SIZE = 128
# The output tiles that fill a GPU: a few for each of an H100's 132 multiprocessors.
N_OUTPUT_TILES = 512
# A batch has at least this many rows for each row of its product, so the products take less memory.
MIN_BATCH_RATIO = 4
# Only the upper block triangle of a Gram matrix is computed, in at most this many panels.
MAX_PANELS = 8


def multiply_transposed(A: Tensor, B: Tensor) -> Tensor:
    """Return A'B for A (n, p) and B (n, q). A small output is summed from batches of rows."""
    xp, (n_rows, p), q = get_namespace(A), A.shape, B.shape[1]
    n_tiles = max(-(-p // OUTPUT_TILE_SIZE) * -(-q // OUTPUT_TILE_SIZE), 1)
    max_batches = n_rows // (MIN_BATCH_RATIO * max(p, OUTPUT_TILE_SIZE))
    if (n_batches := min(N_OUTPUT_TILES // n_tiles, max_batches)) < 2:
        return A.T @ B
    n_batches = 2 ** (n_batches.bit_length() - 1)  # which divides the rows of a large tile
    size = n_rows // n_batches
    stop = size * n_batches
    left, right = (xp.reshape(M[:stop, :], (n_batches, size, M.shape[1])) for M in (A, B))
    product = xp.sum(xp.matrix_transpose(left) @ right, axis=0)
    return product if stop == n_rows else product + A[stop:, :].T @ B[stop:, :]


class ProductSum:
    """The sum over tiles of [Z | T]'[Z | t], where t is the first column of T."""

    def __init__(self, n_features: int) -> None:
        width = OUTPUT_TILE_SIZE * -(-n_features // (OUTPUT_TILE_SIZE * MAX_PANELS))
        self.panels = [slice(i, min(i + width, n_features)) for i in range(0, n_features, width)]
        self.sums: list[Tensor] = [0.0] * (len(self.panels) + 2)

    def add_tile(self, Z: Tensor, T: Tensor) -> None:
        """Add the rows of Z (n, d) and T (n, m)."""
        pairs = [(Z[:, panel], Z[:, panel.start :]) for panel in self.panels]
        for index, pair in enumerate([*pairs, (T, Z), (T, T[:, :1])]):
            self.sums[index] += multiply_transposed(*pair)

    def assemble(self) -> Tensor:
        """Return the sum, of shape (d + m, d + 1)."""
        *strips, cross, corner = self.sums
        xp = get_namespace(cross)
        padding = xp.zeros_like(strips[0])
        rows = [
            xp.concat([padding[: strip.shape[0], : panel.start], strip], axis=1)
            for panel, strip in zip(self.panels, strips, strict=True)
        ]
        gram = xp.triu(xp.concat(rows))
        gram += xp.triu(gram, k=1).T
        gram = xp.concat([gram, cross[:1, :].T], axis=1)
        return xp.concat([gram, xp.concat([cross, corner], axis=1)])
