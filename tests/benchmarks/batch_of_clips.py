"""Time a batch of 8 beside one clip, from random_comfyui.py's files. It takes `generate`'s options.

PYTHONPATH=tests python tests/benchmarks/batch_of_clips.py ComfyUI/models --max-vram 22
"""

import argparse
import tempfile
import time
from pathlib import Path

from benchmarks.predicted_clips import clip_options
from support.program import run_json

CLIPS = 8


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--size", type=int, nargs=2, default=(832, 480))
    arguments, others = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as work:
        options = [*clip_options(arguments.folder, Path(work), *arguments.size), *others]
        start = time.perf_counter()
        report = run_json("generate", *options, "-o", Path(work, "alone.y4m"))
        middle = time.perf_counter()
        run_json("generate", *options, "--seed", f"1-{CLIPS}", "-o", Path(work, "{seed}.y4m"))
        alone, batch = middle - start, time.perf_counter() - middle
    # The other steps may hold loading.
    steps = len(report["step_seconds"]) * min(report["step_seconds"])
    decoding, further = report["seconds"]["decode"], (batch - alone) / (CLIPS - 1)
    print(f"| One clip | Its steps | Its decoding | {CLIPS} clips | Each further one | Ratio |")
    figures = (alone, steps, decoding, batch, further, further / (steps + decoding))
    print("|", " | ".join(f"{figure:.3g}" for figure in figures), "|")


if __name__ == "__main__":
    main()
