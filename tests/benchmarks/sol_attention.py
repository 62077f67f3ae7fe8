"""Time attention under the default rule beside comfy-kitchen's sol_attn, both with 10% kept.

SPARSP_KERNELS=geforce PYTHONPATH=tests python tests/benchmarks/sol_attention.py
"""

import ctypes
from collections.abc import Callable
from functools import partial

import comfy_kitchen
import torch
from benchmarks.int8_kernels import ATTENTION_SHAPES, SIDE, milliseconds
from benchmarks.peers import ON_CARD, print_row
from support.program import BIN
from torch import Tensor

KEPT = 0.1


def inputs(heads: int, tokens: int, is_local: bool) -> Tensor:
    """Q, K and V in whole blocks. Local ones share waves along the sequence, as RoPE makes."""
    tokens += -tokens % SIDE
    qkv = torch.randn(3, 1, tokens, heads, SIDE, **ON_CARD)
    if is_local:
        frequencies = 20 * torch.randn(heads, SIDE // 2, device="cuda")
        phases = torch.linspace(0, 1, tokens, device="cuda")[:, None, None] * frequencies
        qkv[:2] += torch.cat([phases.cos(), phases.sin()], -1)
    return qkv


def our_attention(qkv: Tensor, output: Tensor, sparsity: str) -> Callable[[], None]:
    library = ctypes.CDLL(str(BIN.parent / "lib" / "libsparsp_core.so.0"))
    library.sparsp_last_error.restype = ctypes.c_char_p

    def call(function: str, *arguments: object) -> None:
        if library[function](*arguments) != 0:
            raise RuntimeError(library.sparsp_last_error().decode())

    blocks, heads = output.shape[1] // SIDE, output.shape[2]
    texts = (f"heads={heads}", "device=cuda:0", "precision=int8", f"sparsity={sparsity}")
    options = (ctypes.c_char_p * (len(texts) + 1))(*(text.encode() for text in texts))
    lengths, home = (ctypes.c_int32 * blocks)(*[SIDE] * blocks), (ctypes.c_int32 * blocks)()
    attention = ctypes.c_void_p()
    call("sparsp_attention_open", blocks, lengths, home, options, ctypes.byref(attention))
    tensors = (ctypes.c_void_p * 5)(*(tensor.data_ptr() for tensor in (*qkv, output)))
    return partial(call, "sparsp_attention_run", attention, None, tensors, 1)


def error(result: Tensor, qkv: Tensor) -> str:
    """Against dense attention, on every 101st row."""
    q, k, v = qkv.transpose(2, 3)
    exact = torch.nn.functional.scaled_dot_product_attention(q[:, :, ::101], k, v).transpose(1, 2)
    return f"{(result[:, ::101] - exact).float().norm() / exact.float().norm():.1%}"


def main() -> None:
    print(f"Milliseconds with {KEPT:.0%} kept, on {torch.cuda.get_device_name()}")
    print_row("Heads", "Tokens", "Mask", "sol_attn", "SparSP", "Gain", "Its error", "SparSP's")
    for heads, tokens in ATTENTION_SHAPES:
        for mask in ("scattered", "local"):
            qkv = inputs(heads, tokens, mask == "local")
            output = torch.empty_like(qkv[0])
            peer = partial(comfy_kitchen.sol_attn, *qkv, topk_ratio=KEPT)
            works = {"peer": peer, "ours": our_attention(qkv, output, f"auto:keep={KEPT}")}
            theirs, ours = milliseconds(works).values()
            errors = (error(result, qkv) for result in (peer(), output))
            print_row(heads, str(tokens), mask, theirs, ours, theirs / ours, *errors)


if __name__ == "__main__":
    main()
