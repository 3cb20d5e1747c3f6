# mypy: allow-untyped-defs, allow-incomplete-defs
"""Matrix product in fp16 or bf16, accumulated in float32."""

import torch
import triton
import triton.language as tl

from ._arguments import require_contiguous

# A fourth stage is faster on Hopper, but outgrows the shared memory of consumer GPUs.
CONFIG = {"TILE_M": 128, "TILE_N": 256, "TILE_K": 64, "BAND": 8, "num_warps": 8, "num_stages": 3}


@triton.jit
def _matmul(
    a, b, out, m, n, k,
    TILE_M: tl.constexpr, TILE_N: tl.constexpr, TILE_K: tl.constexpr, BAND: tl.constexpr,
):  # fmt: skip
    # Tiles go column by column through a band of rows, so that neighbours share inputs in L2.
    tiles_a_band = BAND * tl.cdiv(n, TILE_N)
    band_top = tl.program_id(0) // tiles_a_band * BAND
    place = tl.program_id(0) % tiles_a_band
    band_height = tl.minimum(BAND, tl.cdiv(m, TILE_M) - band_top)
    row = ((band_top + place % band_height) * TILE_M + tl.arange(0, TILE_M))[:, None]
    column = (place // band_height * TILE_N + tl.arange(0, TILE_N))[None, :]

    depth = tl.arange(0, TILE_K)
    a_tile = a + row * k + depth[None, :]
    b_tile = b + depth[:, None] * n + column
    total = tl.zeros([TILE_M, TILE_N], tl.float32)
    for done in range(0, k, TILE_K):
        left = tl.load(a_tile, (row < m) & (depth[None, :] < k - done), 0)
        right = tl.load(b_tile, (depth[:, None] < k - done) & (column < n), 0)
        total = tl.dot(left, right, total)
        a_tile += TILE_K
        b_tile += TILE_K * n
    tl.store(out + row * n + column, total, (row < m) & (column < n))


def matmul(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    require_contiguous(a, b)
    (m, k), (b_rows, n) = a.shape, b.shape
    if k != b_rows:
        raise ValueError(f"cannot multiply {m} × {k} by {b_rows} × {n}")
    if max(m * k, k * n, m * n) >= 2**31:
        raise ValueError("each matrix must have fewer than 2^31 elements")
    out = a.new_empty(m, n)
    tiles = triton.cdiv(m, CONFIG["TILE_M"]) * triton.cdiv(n, CONFIG["TILE_N"])
    _matmul[(tiles,)](a, b, out, m, n, k, **CONFIG)
    return out
