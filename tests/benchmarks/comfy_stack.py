"""Time a pass beside compiled Diffusers on comfy-kitchen's kernels, which ComfyUI's users run.

PYTHONPATH=tests python tests/benchmarks/comfy_stack.py
"""

import json
import tempfile
from collections import Counter
from functools import partial
from pathlib import Path

import comfy_kitchen
import diffusers
import torch
from benchmarks.peers import FULL_SIZES, ON_CARD, SHAPES, bench, print_row, seconds_of
from comfy_kitchen.tensor import TensorWiseINT8Layout
from diffusers.models.transformers import transformer_wan
from support.program import run_json
from torch import Tensor

KEPT = 0.15
ACTIVITIES = ("matmul", "attention", "pack", "pointwise", "choose_mask", "wait")


# Opaque to torch.compile, which then fuses what lies between the calls.
@torch.library.custom_op("stack::int8_linear", mutates_args=())
def int8_linear(x: Tensor, weight: Tensor, scale: Tensor, bias: Tensor) -> Tensor:
    return comfy_kitchen.int8_linear(x, weight, scale, bias, x.dtype, convrot=True)


int8_linear.register_fake(lambda x, weight, scale, bias: x.new_empty(*x.shape[:-1], len(weight)))


class Int8Linear(torch.nn.Module):
    def __init__(self, linear: torch.nn.Linear, per_channel: bool) -> None:
        super().__init__()
        self.weight, params = TensorWiseINT8Layout.quantize(
            linear.weight.data, per_channel=per_channel
        )
        self.scale, self.bias = params.scale, linear.bias.data

    def forward(self, x: Tensor) -> Tensor:
        return int8_linear(x, self.weight, self.scale, self.bias)


def attend(q: Tensor, k: Tensor, v: Tensor, *_: object, **__: object) -> Tensor:
    if q.shape[1] == k.shape[1]:
        return comfy_kitchen.sol_attn(q, k, v, topk_ratio=KEPT)
    by_head = (x.transpose(1, 2) for x in (q, k, v))
    return torch.nn.functional.scaled_dot_product_attention(*by_head).transpose(1, 2)


def stack_seconds(size: str, latents: tuple[int, ...], layers: int, per_channel: bool) -> float:
    torch.compiler.reset()
    with torch.device("cuda"):
        model = diffusers.WanTransformer3DModel(**FULL_SIZES[size] | {"num_layers": layers})
    model = model.to(torch.bfloat16)
    for parent in list(model.blocks.modules()):
        for name, child in list(parent.named_children()):
            if isinstance(child, torch.nn.Linear):
                setattr(parent, name, Int8Linear(child, per_channel))
    model.compile_repeated_blocks(dynamic=False)
    video, text = torch.randn(1, 16, *latents, **ON_CARD), torch.randn(1, 512, 4096, **ON_CARD)
    return seconds_of(partial(model, video, torch.tensor([500]).cuda(), text))


def our_milliseconds(shape: str, layers: int, kernels: str) -> list[float]:
    """A pass, and then a traced one by kind of kernel."""
    with tempfile.TemporaryDirectory() as folder:
        recording, trace = Path(folder, "pass.rec"), Path(folder, "pass.json")
        options = ("--shape", shape, "--layers", layers, "--alone", "--record", recording)
        sparsity = f"top-k:keep={KEPT},dense-layers=0"
        (row,) = bench("step", *options, "--sparsity", sparsity, kernels=kernels)
        run_json("inspect", recording, "--perfetto", trace)
        spent: Counter[str] = Counter()
        for event in json.loads(trace.read_text("utf-8"))["traceEvents"]:
            spent[event["name"].replace(" ", "_")] += event.get("dur", 0)
    return [1e3 * row["seconds"], *(spent[activity] / 1e3 for activity in ACTIVITIES)]


def main() -> None:
    torch.set_grad_enabled(False)
    transformer_wan.dispatch_attention_fn = attend
    print(f"Milliseconds a pass with {KEPT:.0%} kept, on {torch.cuda.get_device_name()}")
    print_row("Shape", "Layers", "What", "A pass", *ACTIVITIES)
    for (shape, (size, latents)), layers in zip(SHAPES.items(), (30, 4), strict=True):
        for name, per_channel in (("a scale a channel", True), ("one scale", False)):
            seconds = stack_seconds(size, latents, layers, per_channel)
            print_row(shape, layers, f"The stack, {name}", 1e3 * seconds)
        for name, kernels in (("GeForce path", "geforce"), ("This card's own", "")):
            print_row(shape, layers, name, *our_milliseconds(shape, layers, kernels))


if __name__ == "__main__":
    main()
