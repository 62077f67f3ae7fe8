"""Time sparsp.TransformerPass on tensors that lie on a card, beside `sparsp bench step`.

PYTHONPATH=tests:build/python python tests/benchmarks/python_pass.py
"""

from functools import partial

import diffusers
import sparsp
import torch
from benchmarks.peers import FULL_SIZES, ON_CARD, SHAPES, bench, print_row, seconds_of

SPARSITY = "auto:keep=0.1"


def main() -> None:
    print_row("Shape", "Layers", "Native, s", "Through Python, s", "Ratio")
    for (shape, (size, latents)), layers in zip(SHAPES.items(), (30, 8), strict=True):
        with torch.device("cuda"):
            model = diffusers.WanTransformer3DModel(**FULL_SIZES[size] | {"num_layers": layers})
        weights = model.to("cpu", torch.bfloat16).state_dict()
        ours = sparsp.TransformerPass(weights, config=model.config, sparsity=SPARSITY)
        # Diffusers pads a prompt with zeros.
        text = torch.nn.functional.pad(torch.randn(1, 60, 4096, **ON_CARD), (0, 0, 0, 452))
        video = torch.randn(1, 16, *latents, **ON_CARD)
        through_python = seconds_of(partial(ours, video, torch.tensor([500]), text))
        ours.unload()
        (row,) = bench(
            "step", "--shape", shape, "--layers", layers, "--alone", "--sparsity", SPARSITY
        )
        print_row(shape, layers, row["seconds"], through_python, through_python / row["seconds"])


if __name__ == "__main__":
    main()
