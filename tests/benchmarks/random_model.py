"""Write a full-size model's folder with random weights, for timing `sparsp generate`.

PYTHONPATH=tests python tests/benchmarks/random_model.py wan-1.3b FOLDER
"""

import argparse
from pathlib import Path

import torch
from reference.checkpoints import seeded_tensor, write_descriptions, write_weights
from reference.families import FAMILIES


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("family", choices=FAMILIES)
    parser.add_argument("folder", type=Path)
    args = parser.parse_args()
    generator = torch.Generator("cuda" if torch.cuda.is_available() else "cpu").manual_seed(0)
    for part, shapes in write_descriptions(args.folder, args.family).items():
        tensors = {
            n: seeded_tensor(n, shape, generator).bfloat16().cpu() for n, shape in shapes.items()
        }
        write_weights(args.folder / part, tensors)


if __name__ == "__main__":
    main()
