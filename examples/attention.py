"""Block-sparse attention on PyTorch tensors over several ranks, through SparSP's C API."""

import argparse
import ctypes

import torch

HEADS, HEAD_SIZE, BLOCK, BLOCKS = 4, 128, 128, 16


class Tensors(ctypes.Structure):
    _fields_ = [(name, ctypes.c_void_p) for name in ("q", "k", "v", "output", "stream")]


def address(tensor: torch.Tensor) -> ctypes.c_void_p:
    return ctypes.c_void_p(tensor.data_ptr())


def attend(
    library: ctypes.CDLL, qkv: torch.Tensor, kept: torch.Tensor, device: str, ranks: int
) -> torch.Tensor:
    """`qkv` is [3, block, token, head, value], and `kept` is [head, query block, key block]."""

    def call(function: str, *arguments: object) -> None:
        if library[function](*arguments) != 0:
            library.sparsp_last_error.restype = ctypes.c_char_p
            raise RuntimeError(library.sparsp_last_error().decode())

    def options(*more: str) -> ctypes.Array[ctypes.c_char_p]:
        precision = "bf16" if qkv.dtype == torch.bfloat16 else "fp32"
        texts = (f"heads={HEADS}", f"ranks={ranks}", f"precision={precision}", *more)
        return (ctypes.c_char_p * (len(texts) + 1))(*(text.encode() for text in texts))

    # The planner says which rank should hold each block.
    mask, attention = ctypes.c_void_p(), ctypes.c_void_p()
    home = torch.empty(BLOCKS, dtype=torch.int32)
    lengths = torch.full_like(home, BLOCK)
    call("sparsp_mask_open", HEADS, BLOCKS, address(kept), ctypes.byref(mask))
    call("sparsp_plan", mask, options(), address(home), None, None)
    layout = (BLOCKS, address(lengths), address(home))
    call("sparsp_attention_open", *layout, options(f"device={device}"), ctypes.byref(attention))

    shards, tensors = [], (Tensors * ranks)()
    for rank in range(ranks):
        card = library.sparsp_attention_card(attention, rank)
        own = qkv[:, home == rank].contiguous().to(f"cuda:{card}" if card >= 0 else "cpu")
        shards.append([*own, torch.empty_like(own[0])])
        stream = torch.cuda.current_stream(card).cuda_stream if card >= 0 else None
        tensors[rank] = Tensors(*map(address, shards[rank]), stream)
    call("sparsp_attention_run", attention, mask, tensors, ranks)

    output = torch.empty_like(qkv[0])
    for rank in range(ranks):
        output[home == rank] = shards[rank][3].cpu()
    library.sparsp_attention_close(attention)
    library.sparsp_mask_close(mask)
    return output


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--library", default="libsparsp_core.so.0")
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--ranks", type=int, default=4)
    args = parser.parse_args()

    torch.manual_seed(0)
    dtype = torch.float32 if args.device == "cpu" else torch.bfloat16
    qkv = torch.randn(3, BLOCKS, BLOCK, HEADS, HEAD_SIZE).to(dtype)
    kept = (torch.rand(HEADS, BLOCKS, BLOCKS) < 0.25) | torch.eye(BLOCKS, dtype=torch.bool)
    ours = attend(ctypes.CDLL(args.library), qkv, kept, args.device, args.ranks)

    q, k, v = qkv.float().flatten(1, 2).transpose(1, 2)
    by_token = kept.repeat_interleave(BLOCK, 1).repeat_interleave(BLOCK, 2)
    expected = torch.nn.functional.scaled_dot_product_attention(q, k, v, attn_mask=by_token)
    error = (ours.flatten(0, 1).transpose(0, 1) - expected).norm() / expected.norm()
    print(f"relative error against scaled_dot_product_attention: {error:.1e}")


if __name__ == "__main__":
    main()
