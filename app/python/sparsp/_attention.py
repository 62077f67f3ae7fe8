"""Self-attention, shaped like PyTorch's."""

import math
from functools import lru_cache

import torch

from . import _native
from ._options import as_options
from ._residents import caches
from ._tensors import capsule, check_floats, stream_of


class _Sharded:
    """An open attention, and the rows that each of its ranks holds."""

    def __init__(self, native: _native.Attention, tokens: int, device: torch.device) -> None:
        self.native = native
        size, home = native.block_size, torch.tensor(native.home)
        order = torch.tensor(native.tokens) if native.tokens else torch.arange(tokens)
        ranks = home.repeat_interleave(size)[:tokens]
        self.rows = [order[ranks == rank].to(device) for rank in range(len(native.cards))]
        self.lengths = [size * int((home == rank).sum()) for rank in range(len(native.cards))]
        self.devices = [
            torch.device("cpu" if card < 0 else f"cuda:{card}") for card in native.cards
        ]

    def run(
        self, inputs: list[torch.Tensor], dtype: torch.dtype, kept: torch.Tensor | None
    ) -> torch.Tensor:
        """Tensors are [token, head, value]."""
        shards = []
        for rows, length, device in zip(self.rows, self.lengths, self.devices, strict=True):
            shard = torch.empty((4, length, *inputs[0].shape[1:]), dtype=dtype, device=device)
            shard[:, len(rows) :] = 0
            for part, tensor in enumerate(inputs):
                shard[part, : len(rows)] = tensor[rows]
            shards.append(shard)
        given = [(capsule(shard), stream_of(shard.device)) for shard in shards]
        self.native.run(given, None if kept is None else capsule(kept))
        output = torch.empty_like(inputs[0])
        for rows, shard in zip(self.rows, shards, strict=True):
            output[rows] = shard[3, : len(rows)].to(output)
        return output


@lru_cache(maxsize=4)
def _open(
    sizes: tuple[int, int, int, int, int],
    grid: tuple[int, ...],
    options: tuple[tuple[str, bytes], ...],
    device: torch.device,
) -> _Sharded:
    return _Sharded(_native.Attention(*sizes, grid, list(options)), sizes[0], device)


caches.append(_open.cache_clear)


def _kept_blocks(mask: torch.Tensor, batch: int, heads: int, blocks: int) -> torch.Tensor:
    if not isinstance(mask, torch.Tensor) or mask.dtype != torch.bool:
        raise TypeError("block_mask must be a tensor of bool")
    if mask.shape not in ((blocks, blocks), (heads, blocks, blocks)):
        wanted = f"[{blocks}, {blocks}] or [{heads}, {blocks}, {blocks}]"
        raise ValueError(f"block_mask must have the shape {wanted}, not {list(mask.shape)}")
    return (mask[None] if mask.ndim == 2 else mask.repeat(batch, 1, 1)).cpu().contiguous()


def attention(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attn_mask: None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    *,
    sparsity: str | None = None,
    precision: str = "auto",
    grid: tuple[int, int, int] | None = None,
    block_mask: torch.Tensor | None = None,
    block_size: int = 128,
    **options: object,
) -> torch.Tensor:
    """As scaled_dot_product_attention, on [batch, head, token, value] with 64 or 128 values.

    `sparsity` is "auto" unless a `block_mask` says which blocks of consecutive tokens to compute.
    It works best with the `grid` of frames, rows and columns that the tokens form. `precision` is
    int8 for 16-bit tensors on a card, and fp32 otherwise. It runs where the tensors are, unless
    `device` or `ranks` spread it.
    """
    device = check_floats({"query": query, "key": key, "value": value})
    if attn_mask is not None or dropout_p or is_causal:
        raise ValueError("attn_mask, dropout_p and is_causal are not supported; give a block_mask")
    if query.ndim != 4 or not query.shape == key.shape == value.shape or query.numel() == 0:
        shapes = ", ".join(str(list(tensor.shape)) for tensor in (query, key, value))
        raise ValueError(f"query, key and value need one shape [B, H, N, D], not {shapes}")
    batch, heads, tokens, size = query.shape
    if grid is not None and (len(grid) != 3 or math.prod(grid) != tokens):
        raise ValueError(f"grid must be three sizes that make {tokens} tokens, not {grid}")
    if block_size not in (64, 128):
        raise ValueError(f"block_size must be 64 or 128, not {block_size}")
    blocks = math.ceil(tokens / block_size)
    if block_mask is not None and (sparsity or grid):
        raise ValueError("block_mask goes with neither sparsity nor grid")
    if sparsity == "dense":
        sparsity, grid, block_mask = None, None, torch.ones(blocks, blocks, dtype=torch.bool)
    kept = None if block_mask is None else _kept_blocks(block_mask, batch, heads, blocks)

    is_narrow = device.type == "cuda" and query.dtype != torch.float32
    if precision == "auto":
        precision = "int8" if is_narrow else "fp32"
    is_bf16 = precision == "bf16" or (precision == "int8" and device.type == "cuda")
    dtype = torch.bfloat16 if is_bf16 else torch.float32
    named = {"device": str(device), "precision": precision} | options
    named["sparsity"] = sparsity or ("auto" if kept is None else None)
    sizes = (tokens, batch * heads, size, dtype.itemsize, block_size)
    sharded = _open(sizes, tuple(grid or (0, 0, 0)), tuple(as_options(named)), device)
    if scale is not None:
        query = query * (scale * math.sqrt(size))
    inputs = [tensor.flatten(0, 1).transpose(0, 1) for tensor in (query, key, value)]
    return sharded.run(inputs, dtype, kept).transpose(0, 1).unflatten(0, (batch, heads))
