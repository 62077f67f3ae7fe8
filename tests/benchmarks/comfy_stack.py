"""Time a pass beside compiled Diffusers on comfy-kitchen's kernels, which ComfyUI's users run.

PYTHONPATH=tests python tests/benchmarks/comfy_stack.py [pass] [steps] [h3]
"""

import json
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path

import comfy_kitchen
import diffusers
import torch
from benchmarks.peers import FULL_SIZES, ON_CARD, SHAPES, bench, print_row, seconds_of
from comfy_kitchen.tensor import TensorWiseINT8Layout
from diffusers.models.transformers import transformer_minimax_h3, transformer_wan
from support.program import run_json
from torch import Tensor

KEPT = 0.15
KERNELS = {"GeForce path": "geforce", "This card's own": ""}
ACTIVITIES = ("matmul", "attention", "pack", "pointwise", "choose_mask", "wait")


# Opaque to torch.compile, which then fuses what lies between the calls.
@torch.library.custom_op("stack::int8_linear", mutates_args=())
def int8_linear(x: Tensor, weight: Tensor, scale: Tensor, bias: Tensor | None) -> Tensor:
    return comfy_kitchen.int8_linear(x, weight, scale, bias, x.dtype, convrot=True)


int8_linear.register_fake(lambda x, weight, scale, bias: x.new_empty(*x.shape[:-1], len(weight)))


class Int8Linear(torch.nn.Module):
    def __init__(self, linear: torch.nn.Linear, per_channel: bool) -> None:
        super().__init__()
        self.weight, params = TensorWiseINT8Layout.quantize(
            linear.weight.data, per_channel=per_channel
        )
        self.scale, self.bias = params.scale, None if linear.bias is None else linear.bias.data

    def forward(self, x: Tensor) -> Tensor:
        return int8_linear(x, self.weight, self.scale, self.bias)


@torch.library.custom_op("stack::int8_attention", mutates_args=())
def int8_attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    by_head = (x.transpose(1, 2) for x in (q, k, v))
    return comfy_kitchen.int8_attention(*by_head).transpose(1, 2).contiguous()


int8_attention.register_fake(lambda q, k, v: q.new_empty(q.shape))


def compile_in_int8(
    model: diffusers.ModelMixin, blocks: torch.nn.Module, per_channel: bool
) -> None:
    model.to(torch.bfloat16)
    for parent in list(blocks.modules()):
        for name, child in list(parent.named_children()):
            if isinstance(child, torch.nn.Linear) and child.in_features % 256 == 0:
                setattr(parent, name, Int8Linear(child, per_channel))
    torch.compiler.reset()
    model.compile_repeated_blocks(dynamic=False)


def stack_seconds(
    shape: str, layers: int, self_attention: Callable[..., Tensor], per_channel: bool = False
) -> float:
    def attend(q: Tensor, k: Tensor, v: Tensor, *_: object, **__: object) -> Tensor:
        if q.shape[1] == k.shape[1]:
            return self_attention(q, k, v)
        by_head = (x.transpose(1, 2) for x in (q, k, v))
        return torch.nn.functional.scaled_dot_product_attention(*by_head).transpose(1, 2)

    transformer_wan.dispatch_attention_fn = attend
    size, latents = SHAPES[shape]
    with torch.device("cuda"):
        model = diffusers.WanTransformer3DModel(**FULL_SIZES[size] | {"num_layers": layers})
    compile_in_int8(model, model.blocks, per_channel)
    video, text = torch.randn(1, 16, *latents, **ON_CARD), torch.randn(1, 512, 4096, **ON_CARD)
    return seconds_of(partial(model, video, torch.tensor([500]).cuda(), text))


def h3_stack_seconds(layers: int, per_channel: bool) -> float:
    """Pruned and with fused projections, as in ComfyUI. Text and sound are attended to exactly."""
    text, audio, video = 512, 414, 37 * 24 * 42
    exact = [0, -(-(text + audio) // 64)]
    attend = partial(comfy_kitchen.sol_attn, topk_ratio=KEPT, sink_blocks=exact, sink_q=exact)
    transformer_minimax_h3.dispatch_attention_fn = lambda q, k, v, **_: attend(q, k, v)
    with torch.device("cuda"):
        model = diffusers.MiniMaxH3Transformer3DModel(
            num_layers=layers, num_refiner_layers=0, time_embed_dim=8
        )
        model.fuse_qkv_projections()
        compile_in_int8(model, model.transformer_blocks, per_channel)
        sizes = ((video, 96), (audio, 32), (text, 5120))
        streams = [torch.randn(1, *size, **ON_CARD) for size in sizes]
        tags = torch.tensor([1, 2, 0]).repeat_interleave(torch.tensor([text, audio, video]))
        layout = (torch.tensor([0.5, 0.8]), tags // 2, tags, 100 * torch.rand(len(tags), 3))
        rows = torch.arange(len(tags)).split([text, audio, video])[::-1]
    return seconds_of(partial(model, *streams, *layout, *rows))


def our_milliseconds(shape: str, layers: int, sparsity: str, kernels: str) -> list[float]:
    """A pass, and then a traced one by kind of kernel."""
    with tempfile.TemporaryDirectory() as folder:
        recording, trace = Path(folder, "pass.rec"), Path(folder, "pass.json")
        options = ("--shape", shape, "--layers", layers, "--alone", "--record", recording)
        (row,) = bench("step", *options, "--sparsity", sparsity, kernels=kernels)
        run_json("inspect", recording, "--perfetto", trace)
        spent: Counter[str] = Counter()
        for event in json.loads(trace.read_text("utf-8"))["traceEvents"]:
            spent[event["name"].replace(" ", "_")] += event.get("dur", 0)
    return [1e3 * row["seconds"], *(spent[activity] / 1e3 for activity in ACTIVITIES)]


def compare_passes(shape: str, layers: int, stack: Callable[[bool], float]) -> None:
    for name, per_channel in (("a scale a channel", True), ("one scale", False)):
        print_row(shape, layers, f"The stack, {name}", 1e3 * stack(per_channel))
    for name, kernels in KERNELS.items():
        for sparsity in (f"top-k:keep={KEPT},dense-layers=0", f"auto:keep={KEPT}"):
            times = our_milliseconds(shape, layers, sparsity, kernels)
            print_row(shape, layers, f"{name}, {sparsity}", *times)


def h3_pass() -> None:
    compare_passes("h3-768p", 10, partial(h3_stack_seconds, 10))


def one_pass() -> None:
    print(f"Milliseconds a pass with {KEPT:.0%} kept")
    print_row("Shape", "Layers", "What", "A pass", *ACTIVITIES)
    sol_attn = partial(comfy_kitchen.sol_attn, topk_ratio=KEPT)
    for shape, layers in zip(SHAPES, (30, 4), strict=True):
        compare_passes(shape, layers, partial(stack_seconds, shape, layers, sol_attn))


def four_steps() -> None:
    """ComfyUI's sparse node runs the first of four steps dense. `auto` keeps 30% or more there."""
    shape, layers = "wan-14b-720p", 4
    print(f"Milliseconds for four steps of {shape}, with {layers} layers")
    print_row("What", "The first", "Each other", "In all", *ACTIVITIES)
    sol_attn = partial(comfy_kitchen.sol_attn, tau=1.3, token_aug=256)
    first, other = (1e3 * stack_seconds(shape, layers, one) for one in (int8_attention, sol_attn))
    print_row("The stack", first, other, f"{first + 3 * other:.0f}")
    for name, kernels in KERNELS.items():
        other, *by_kind = our_milliseconds(shape, layers, "auto:keep=0.1", kernels)
        for early in ("auto:keep=0.3", "dense"):
            first = our_milliseconds(shape, layers, early, kernels)[0]
            print_row(f"{name}, first {early}", first, other, f"{first + 3 * other:.0f}", *by_kind)


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    print(torch.cuda.get_device_name())
    parts = {"pass": one_pass, "steps": four_steps, "h3": h3_pass}
    for part in sys.argv[1:] or parts:
        parts[part]()
