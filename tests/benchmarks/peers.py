"""Time SparSP beside its peers on one device, in one run, on random data and weights.

PYTHONPATH=tests python tests/benchmarks/peers.py attention [SHAPE:MASK.npy...]
PYTHONPATH=tests python tests/benchmarks/peers.py decode | pass | cpu
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from functools import cache, partial
from pathlib import Path
from statistics import median

import diffusers
import numpy as np
import torch
from reference.families import FAMILIES
from support.program import DEMO, command, run_json
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.attention.flex_attention import BlockMask, flex_attention

BLOCK = HEAD = 128
GIB = 2**30
ON_CARD = {"device": "cuda", "dtype": torch.bfloat16}
FULL_SIZES = {
    size: FAMILIES[f"wan-{size.lower()}"].parts["transformer"].config for size in ("1.3B", "14B")
}
# The model, and its latents' frames, rows and columns.
SHAPES = {"wan-1.3b-480p": ("1.3B", (21, 60, 104)), "wan-14b-720p": ("14B", (21, 90, 160))}


def seconds_of(work):
    """The median after one run to warm up, as `sparsp bench` takes it."""
    times = []
    while len(times) < 4 or sum(times[1:]) < 0.2:
        start = time.perf_counter()
        work()
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return median(times[1:])


def print_row(*cells):
    texts = (cell if isinstance(cell, str) else f"{cell:.3g}" for cell in cells)
    print("|", " | ".join(texts), "|", flush=True)


def bench(*arguments, kernels=""):
    environment = os.environ | {"SPARSP_KERNELS": kernels}
    return run_json("bench", *arguments, env=environment)["results"]


@cache
def dense_rate(backend, heads, tokens):
    inputs = torch.randn(3, 1, heads, tokens, HEAD, **ON_CARD)
    with sdpa_kernel(backend):
        seconds = seconds_of(partial(torch.nn.functional.scaled_dot_product_attention, *inputs))
    return 4 * heads * tokens**2 * HEAD / seconds / 1e12


def flex_rate(kept):
    """With every kept block declared full, which is FlexAttention's fastest path."""
    heads, blocks, _ = kept.shape
    counts = kept.sum(-1).int()[None]
    order = kept.int().argsort(dim=-1, descending=True, stable=True).int()[None]
    mask = BlockMask.from_kv_blocks(torch.zeros_like(counts), order.clone(), counts, order, BLOCK)
    inputs = torch.randn(3, 1, heads, blocks * BLOCK, HEAD, **ON_CARD)
    compiled = torch.compile(flex_attention, dynamic=False)
    seconds = seconds_of(partial(compiled, *inputs, block_mask=mask))
    return 4 * int(kept.sum()) * BLOCK**2 * HEAD / seconds / 1e12


def random_cases():
    for shape, (size, (frames, rows, columns)) in SHAPES.items():
        heads, tokens = FULL_SIZES[size]["num_attention_heads"], frames * rows * columns // 4
        blocks = -(-tokens // BLOCK)
        places = torch.rand(heads, blocks, blocks, device="cuda").argsort(-1)
        masks = [places < round(share * blocks) for share in (0.1, 0.3, 1)]
        yield ("--shape", shape), tokens, masks


def file_cases(names):
    for name in names:
        shape, path = name.split(":", 1)
        kept = torch.from_numpy(np.load(path)).cuda().bool()
        kept = kept.expand(40, -1, -1) if kept.ndim == 2 or len(kept) == 1 else kept
        if shape.startswith("hunyuan"):  # its entries are tiles of three blocks
            kept = kept.repeat_interleave(3, 1).repeat_interleave(3, 2)
        yield ("--shape", shape, "--mask", path), kept.shape[1] * BLOCK, [kept]


def compare_attention(*names):
    print("TFLOP/s on kept blocks; cuDNN and FlashAttention-2 are dense")
    print_row("Shape", "Mask", "wgmma", "mma.sync", "FlexAttention", "cuDNN", "FlashAttention-2")
    for arguments, tokens, masks in (*random_cases(), *file_cases(names)):
        exact = ("kernel", *arguments, "--precision", "bf16")
        ours = [bench(*exact, kernels=kernels) for kernels in ("", "geforce")]
        for kept, wgmma, mma in zip(masks, *ours, strict=True):
            backends = (SDPBackend.CUDNN_ATTENTION, SDPBackend.FLASH_ATTENTION)
            dense = [dense_rate(backend, len(kept), tokens) for backend in backends]
            rates = (wgmma["tflops"], mma["tflops"], flex_rate(kept), *dense)
            print_row(arguments[1], wgmma["name"], *rates)


def diffusers_pass_seconds(size, latent_shape, layers):
    with torch.device("cuda"):
        model = diffusers.WanTransformer3DModel(**FULL_SIZES[size] | {"num_layers": layers})
    model = model.to(torch.bfloat16)
    latents = torch.randn(1, 16, *latent_shape, **ON_CARD)
    step = partial(model, latents, torch.tensor([500]).cuda(), torch.randn(1, 512, 4096, **ON_CARD))
    model.set_attention_backend("_native_cudnn")
    eager = seconds_of(step)
    model.compile_repeated_blocks(dynamic=False)
    return eager, seconds_of(step)


def compare_pass():
    top = "top-k:keep=0.25,dense-layers=0"
    variants = {
        "Dense": ("--sparsity", "dense", "--precision", "bf16"),
        "25% kept": ("--sparsity", top, "--precision", "bf16"),
    }
    print("Seconds a pass")
    print_row("Shape", "Layers", "Diffusers", "Compiled", *variants)
    for (shape, (size, latent_shape)), layers in zip(SHAPES.items(), (30, 4), strict=True):
        theirs = diffusers_pass_seconds(size, latent_shape, layers)
        common = ("step", "--shape", shape, "--layers", layers, "--alone")
        ours = [bench(*common, *options)[0]["seconds"] for options in variants.values()]
        print_row(shape, layers, *theirs, *ours)


def card_bytes_in_use():
    free, total = torch.cuda.mem_get_info()
    return total - free


def compare_decode():
    """Memory is all that each process takes on the card, its CUDA context included."""
    before = peak = card_bytes_in_use()
    with subprocess.Popen(command("bench", "decode", "--json"), stdout=subprocess.PIPE) as process:
        while process.poll() is None:
            peak = max(peak, card_bytes_in_use())
            time.sleep(0.05)
        ours = json.load(process.stdout)["results"][0]["seconds"]
    vae = diffusers.AutoencoderKLWan().to(**ON_CARD)
    theirs = seconds_of(partial(vae.decode, torch.randn(1, 16, 21, 60, 104, **ON_CARD)))
    print_row("Decoder", "Seconds", "GiB")
    print_row("SparSP", ours, (peak - before) / GIB)
    print_row("Diffusers", theirs, card_bytes_in_use() / GIB)


def compare_cpu():
    defaults = json.loads((DEMO / "sparsp.json").read_text(encoding="utf-8"))["defaults"]
    prompt = "a red circle moving left"
    pipeline = diffusers.DiffusionPipeline.from_pretrained(DEMO, dtype=torch.float32)
    pipeline.set_progress_bar_config(disable=True)
    settings = {"width": defaults["width"], "height": defaults["height"]}
    settings |= {"num_frames": defaults["frames"], "num_inference_steps": defaults["steps"]}
    theirs = seconds_of(partial(pipeline, prompt, guidance_scale=defaults["guidance"], **settings))
    with tempfile.TemporaryDirectory() as folder:
        common = ("generate", "--device", "cpu", "--prompt", prompt, "-o", Path(folder) / "v.y4m")
        ours = [seconds_of(partial(run_json, *common, "--sparsity", s)) for s in ("dense", "auto")]
    print("Seconds in fp32. SparSP's include starting, loading and writing the video")
    print_row("Diffusers", "SparSP, dense", "SparSP, auto")
    print_row(theirs, *ours)


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    comparisons = {"attention": compare_attention, "pass": compare_pass}
    comparisons |= {"decode": compare_decode, "cpu": compare_cpu}
    if len(sys.argv) < 2 or sys.argv[1] not in comparisons:
        sys.exit(__doc__)
    comparisons[sys.argv[1]](*sys.argv[2:])
