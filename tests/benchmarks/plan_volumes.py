"""Compare the planner's traffic with a table of reference volumes.

    PYTHONPATH=tests python tests/benchmarks/plan_volumes.py FOLDER

FOLDER holds .npy masks and a volumes.tsv with the columns mask, heads, ranks, ulysses, placed and
best_known. Volume and balance are recounted here from the printed plan.
"""

import csv
import math
import statistics
import sys
import time
from pathlib import Path

import numpy as np
from reference.plans import count_plan
from support.program import run_json


def measure(folder, row, strategy):
    path = folder / f"{row['mask']}.npy"
    text_blocks = 1 if "hunyuan" in row["mask"] else 0
    options = ("--heads", row["heads"], "--ranks", row["ranks"], "--text-blocks", text_blocks)
    start = time.monotonic()
    plan = run_json("plan", "--mask", path, *options, "--strategy", strategy)
    seconds = time.monotonic() - start
    counted = count_plan(plan, np.load(path))
    assert math.isclose(counted.volume, plan["volume"]), (row, counted)
    if not counted.is_balanced:
        print("UNBALANCED:", strategy, counted)
    return counted.volume, plan["imbalance"], seconds


def main():
    folder, ratios = Path(sys.argv[1]), []
    print("mask ranks auto/best_known auto/ulysses imbalance seconds sparsp/placed seconds")
    for row in csv.DictReader((folder / "volumes.tsv").read_text().splitlines(), delimiter="\t"):
        auto, imbalance, seconds = measure(folder, row, "auto")
        placed, _, placed_seconds = measure(folder, row, "sparsp")
        ratios.append((auto / float(row["best_known"]), placed / float(row["placed"])))
        figures = (ratios[-1][0], auto / float(row["ulysses"]), imbalance, seconds)
        figures += (ratios[-1][1], placed_seconds)
        print(f"{row['mask']:26}", row["ranks"], *(f"{figure:.3f}" for figure in figures))
    for name, values in zip(("auto", "sparsp"), zip(*ratios, strict=True), strict=True):
        mean = statistics.geometric_mean(values)
        print(f"{name}: geometric mean {mean:.3f}, worst {max(values):.3f}")


if __name__ == "__main__":
    main()
