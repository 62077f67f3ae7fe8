"""Time the 8-bit kernels beside comfy-kitchen's, and print how far both are from fp64.

python tests/benchmarks/int8_kernels.py [ceiling] [accuracy] [attention] [linear] [rows]

Needs a GPU, and nvcc unless --library names int8_bindings.cu as built before.
"""

import argparse
import ctypes
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

import comfy_kitchen
import torch
from comfy_kitchen.backends import cuda as kitchen_cuda
from torch import Tensor

ROOT = Path(__file__).parents[2]
SIDE = 128
WGMMA = -1
ATTENTION_SHAPES = ((12, 32760), (40, 75600))
LINEAR_SHAPES = (
    (32760, 1536, 1536),
    (32760, 1536, 8960),
    (32760, 8960, 1536),
    (75600, 5120, 5120),
    (75600, 5120, 13824),
    (75600, 13824, 5120),
)


def is_hopper() -> bool:
    return torch.cuda.get_device_capability() == (9, 0)


def build(folder: Path) -> Path:
    architecture = "".join(map(str, torch.cuda.get_device_capability()))
    kernels = ROOT / "kernels/cuda"
    sources = [
        *kernels.glob("int8_*.cu"),
        *kernels.glob("int8_*.cpp"),
        kernels / "quantize_rows.cu",
    ]
    sources.append(Path(__file__).with_name("int8_bindings.cu"))
    compilers = []
    for source in sources:
        target = "90a" if "wgmma" in source.name else architecture
        options = f"-std=c++20 -O3 -Xcompiler=-fPIC -gencode=arch=compute_{target},code=sm_{target}"
        compilers.append(
            subprocess.Popen(["nvcc", *options.split(), f"-I{ROOT}", "-c", source], cwd=folder)
        )
    if any(compiler.wait() for compiler in compilers):
        raise SystemExit("the kernels did not compile")
    subprocess.run(["nvcc", "-shared", "-o", folder / "int8.so", *folder.glob("*.o")], check=True)
    return folder / "int8.so"


class Library:
    def __init__(self, path: Path) -> None:
        self.functions = ctypes.CDLL(str(path))

    def __call__(self, name: str, *arguments: Tensor | int | None) -> int:
        words = (a.data_ptr() if isinstance(a, Tensor) else a or 0 for a in arguments)
        return getattr(self.functions, name)(*map(ctypes.c_int64, words))

    def variants(self, kernel: str) -> dict[str, int]:
        chosen = self(f"fastest_{kernel}")
        names = {
            f"mma.sync {variant}{', chosen' * (variant == chosen)}": variant
            for variant in range(self(f"{kernel}_variants"))
        }
        return names | ({"wgmma": WGMMA} if is_hopper() else {})


def milliseconds(works: dict[str, Callable[[], object]]) -> dict[str, float]:
    """Medians of three turns. A card at its power limit sets its clock by what ran just before, so
    each turn first runs untimed for as long."""

    def time(work: Callable[[], object], calls: int) -> float:
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        for _ in range(calls):
            work()
        start.record()
        for _ in range(calls):
            work()
        end.record()
        end.synchronize()
        return start.elapsed_time(end) / calls

    calls = {name: int(80 / time(work, 1)) + 1 for name, work in works.items()}
    turns = [{name: time(work, calls[name]) for name, work in works.items()} for _ in range(3)]
    return {name: median(turn[name] for turn in turns) for name in works}


def show(title: str, works: dict[str, Callable[[], object]], amount: float, unit: str) -> None:
    print(f"\n## {title}")
    times = milliseconds(works)
    first = next(iter(times.values()))
    for name, time in times.items():
        print(f"{name:34}{time:9.3f} ms{amount / time / 1e9:8.4g} {unit}{first / time:6.2f}x")


def normal(*shape: int) -> Tensor:
    return torch.randn(*shape, dtype=torch.bfloat16)


class Attention:
    """Takes q, k and v as [tokens, heads, 128]."""

    def __init__(self, library: Library, inputs: Tensor, kept: float = 1) -> None:
        self.library = library
        _, self.tokens, self.heads, _ = inputs.shape
        self.blocks = blocks = -(-self.tokens // SIDE)
        self.inputs = torch.nn.functional.pad(inputs, (0, 0, 0, 0, 0, -self.tokens % SIDE))
        self.output = torch.empty_like(self.inputs[0])
        tiles = torch.arange(self.heads * blocks, dtype=torch.int32)
        self.queries = torch.empty(len(tiles), library("tile_bytes"), dtype=torch.int8)
        self.key_tiles = torch.cat([self.queries, self.queries])
        by_block = tiles.view(self.heads, blocks).T.contiguous()
        self.destinations = (by_block, 2 * by_block, 2 * by_block + 1)
        self.lengths = (self.tokens - SIDE * tiles[:blocks]).clamp(max=SIDE)
        self.keys = torch.stack([2 * tiles, self.lengths.repeat(self.heads) | 1 << 16], 1)
        none = torch.full_like(tiles, -1)
        self.tasks = torch.stack(
            [tiles, tiles // blocks, tiles, 0 * tiles, none, none, tiles % blocks], 1
        )
        count = round(kept * blocks)
        bits = torch.zeros(len(tiles), blocks + -blocks % 64, dtype=torch.int64)
        bits.scatter_(1, torch.rand(len(tiles), blocks).topk(count).indices, 1)
        self.mask = (bits.view(len(tiles), -1, 64) << torch.arange(64)).sum(2)
        self.filter = torch.full_like(self.mask[0], -1)
        self.tickets = torch.zeros(1, dtype=torch.int32)
        self.operations = 4 * self.heads * self.tokens**2 * SIDE * count / blocks

    def pack(self, role: int, *norm_rope_workspace: Tensor) -> None:
        tiles = self.key_tiles if role else self.queries
        places = (tiles, self.destinations[role], self.lengths)
        extras = norm_rope_workspace or (None,) * 3
        self.library("pack", self.inputs[role], self.blocks, self.heads, role, *places, *extras)

    def attend(self, variant: int) -> Tensor:
        tables = (self.tasks, self.keys, self.mask, self.filter, self.tickets)
        tiles = (self.queries, self.key_tiles, self.output)
        self.library("attend", *tiles, self.blocks, self.heads, *tables, variant)
        return self.output[: self.tokens]

    def __call__(self, variant: int) -> Tensor:
        for role in range(3):
            self.pack(role)
        return self.attend(variant)


def kitchen_attention(inputs: Tensor) -> Tensor:
    return comfy_kitchen.int8_attention(*inputs[:, None].transpose(2, 3))[0].transpose(0, 1)


class Quantized:
    def __init__(self, library: Library, rows: Tensor) -> None:
        self.values = torch.empty_like(rows, dtype=torch.int8)
        self.scales = torch.empty(len(rows), 1)
        self.refresh = partial(library, "quantize", rows, self.values, self.scales, *rows.shape)
        self.refresh(False)


class Linear:
    """Both libraries get the same weights: rotated, with a scale a channel, as in ComfyUI."""

    def __init__(self, library: Library, x: Tensor, weight: Tensor) -> None:
        self.library, self.x, self.bias = library, x, normal(len(weight))
        self.input, self.weight = Quantized(library, x), Quantized(library, weight)
        self.output = x.new_empty(len(x), len(weight))
        self.operands = (
            self.input.values,
            self.input.scales,
            self.weight.values,
            self.weight.scales,
        )

    def multiply(self, variant: int) -> Tensor:
        self.library(
            "matmul", *self.operands, self.bias, self.output, *self.x.shape, len(self.bias), variant
        )
        return self.output

    def __call__(self, variant: int) -> Tensor:
        self.input.refresh(False)
        return self.multiply(variant)

    def kitchen(self, one_scale: bool = False) -> Tensor:
        scales = self.weight.scales[0, 0] if one_scale else self.weight.scales
        return comfy_kitchen.int8_linear(
            self.x, self.weight.values, scales, self.bias, self.x.dtype, convrot=True
        )

    def cutlass(self) -> None:
        """The product alone, by the CUTLASS kernel in comfy-kitchen."""
        x, x_scales, weight, scales = self.operands
        operands = map(
            kitchen_cuda._wrap_for_dlpack,
            (x, weight, x_scales, scales.view(-1), self.bias, self.output),
        )
        if not kitchen_cuda._C.cutlass_int8_dequant(
            *operands, kitchen_cuda.DTYPE_TO_CODE[self.x.dtype], 0
        ):
            raise RuntimeError("comfy-kitchen has no CUTLASS kernel for this card")


def ceiling(library: Library) -> None:
    blocks, rounds = 2 * torch.cuda.get_device_properties().multi_processor_count, 20000
    operands = {"zeros": 0 * torch.randn(6 * 4096), "normal values": 35 * torch.randn(6 * 4096)}
    output = torch.zeros(1, dtype=torch.int32)
    works = {
        name: partial(library, "bare_mma", values.to(torch.int8), blocks, rounds, output)
        for name, values in operands.items()
    }
    show("A bare loop of int8 mma.sync", works, 2**20 * blocks * rounds, "TOPS")


def show_errors(
    title: str, exact: Tensor, peer: Tensor, ours: Callable[[int], Tensor], variants: dict[str, int]
) -> None:
    results = [ours(variant).clone() for variant in variants.values()]
    errors = [((x - exact).norm() / exact.norm()).item() for x in (peer, *results)]
    alike = all(torch.equal(results[0], result) for result in results)
    worst = torch.tensor(errors[1:]).max()
    print(f"{title:40} comfy-kitchen {errors[0]:.3%}, ours {worst:.3%}, variants alike: {alike}")


def accuracy(library: Library) -> None:
    print("\n## Relative error against fp64")
    for title, outliers, sharpness in (
        ("normal", 1, 1),
        ("peaked rows", 1, 4),
        ("outlier channels", 8, 1),
        ("outliers and peaked rows", 8, 3),
    ):
        inputs = normal(3, 8000, 4, SIDE)
        inputs[1:, ..., ::40] = outliers * inputs[1:, ..., ::40] + 2 * (outliers - 1)
        inputs[0] *= sharpness
        q, k, v = inputs.double().transpose(1, 2)
        exact = ((q @ k.mT / SIDE**0.5).softmax(-1) @ v).transpose(0, 1)
        show_errors(
            f"attention, {title}",
            exact,
            kitchen_attention(inputs),
            Attention(library, inputs),
            library.variants("attention"),
        )
    for title, outliers in (("normal", 1), ("outlier channels", 50)):
        x, weight = normal(4000, 5120), normal(1536, 5120)
        x[:, ::300] *= outliers
        layer = Linear(library, x, weight)
        exact = x.double() @ weight.double().T + layer.bias
        show_errors(f"linear, {title}", exact, layer.kitchen(), layer, library.variants("matmul"))


def attention(library: Library) -> None:
    variants = library.variants("attention")
    for heads, tokens in ATTENTION_SHAPES:
        inputs = normal(3, tokens, heads, SIDE)
        layer = Attention(library, inputs)
        works = {"comfy-kitchen": partial(kitchen_attention, inputs)}
        works |= {name: partial(layer, variant) for name, variant in variants.items()}
        show(f"Dense attention with packing, {heads} x {tokens}", works, layer.operations, "TOPS")
        layer = Attention(library, inputs, 0.1)
        layer(0)
        works = {name: partial(layer.attend, variant) for name, variant in variants.items()}
        show("A random 10% kept, without packing", works, layer.operations, "TOPS")


def linear(library: Library) -> None:
    variants = library.variants("matmul")
    for rows, inputs, outputs in LINEAR_SHAPES:
        layer = Linear(library, normal(rows, inputs), normal(outputs, inputs))
        works = {
            "comfy-kitchen": layer.kitchen,
            "comfy-kitchen, one weight scale": partial(layer.kitchen, True),
            **{name: partial(layer, variant) for name, variant in variants.items()},
            "product alone: CUTLASS": layer.cutlass,
            "product alone: mma.sync": partial(layer.multiply, library("fastest_matmul")),
            "product alone: cuBLASLt, to int32": partial(
                torch._int_mm, layer.input.values, layer.weight.values.T
            ),
        }
        show(
            f"Linear layer with quantising, {rows} x {inputs} to {outputs}",
            works,
            2 * rows * inputs * outputs,
            "TOPS",
        )


def rows(library: Library) -> None:
    for heads, tokens in ATTENTION_SHAPES:
        layer = Attention(library, normal(3, tokens, heads, SIDE))
        x, update = layer.inputs[:2].flatten(2)
        vector, rope = torch.randn(x.shape[1]), torch.randn(len(x), SIDE)
        output = Quantized(library, x)
        works = {
            "quantise": partial(output.refresh, False),
            "GELU and quantise": partial(output.refresh, True),
            **{f"pack {name}": partial(layer.pack, role) for role, name in enumerate("QKV")},
            "pack K with norm and rope": partial(layer.pack, 1, vector, rope, torch.empty(len(x))),
        }
        show(f"Rows of {x.shape[1]}", works, 3 * x.numel(), "TB/s")
        work = partial(
            library, "normalize", x, update, vector, output.values, output.scales, *x.shape
        )
        show("The same after a residual update", {"norm and quantise": work}, 7 * x.numel(), "TB/s")


def main() -> None:
    parts = {part.__name__: part for part in (ceiling, accuracy, attention, linear, rows)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--library", type=Path)
    arguments = parser.parse_args()
    torch.set_default_device("cuda")
    torch.manual_seed(0)
    print(torch.cuda.get_device_name())
    with tempfile.TemporaryDirectory() as folder:
        library = Library(arguments.library or build(Path(folder)))
        for name in arguments.parts:
            parts[name](library)


if __name__ == "__main__":
    main()
