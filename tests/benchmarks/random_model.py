"""Write a full-size Wan2.1 folder with random weights, for timing `sparsp generate`.

PYTHONPATH=tests python tests/benchmarks/random_model.py 1.3B FOLDER
"""

import argparse
from pathlib import Path

import torch
from reference.wan_checkpoints import (
    FULL_SIZES,
    UMT5_XXL,
    write_descriptions,
    write_tokenizer,
    write_weights,
)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("size", choices=FULL_SIZES)
    parser.add_argument("folder", type=Path)
    args = parser.parse_args()
    generator = torch.Generator("cuda" if torch.cuda.is_available() else "cpu").manual_seed(0)
    parts = write_descriptions(args.folder, FULL_SIZES[args.size], UMT5_XXL, {})
    write_tokenizer(args.folder / "tokenizer")
    for part, shapes in parts.items():
        write_weights(
            args.folder / part, shapes, torch.bfloat16, generator, 1 if part == "vae" else 5
        )


if __name__ == "__main__":
    main()
