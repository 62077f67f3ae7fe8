"""Print each pattern's density, traffic and PSNR against dense attention, on the demo model.

PYTHONPATH=tests python tests/benchmarks/demo_patterns.py [PATTERN...]
"""

import sys
import tempfile
from pathlib import Path
from statistics import mean

from support.program import Video, psnr

PATTERNS = ("auto", "auto:error=0.15", "top-p", "top-k", "spatial-temporal", "radial", "window")
PROMPTS = (
    "a red circle moving left",
    "a blue square moving up on a yellow background",
    "a big white cross growing on a purple background",
)


def run_all(pattern):
    with tempfile.TemporaryDirectory() as folder:
        options = {"sparsity": pattern, "ranks": 4, "strategy": "sparsp"}
        return [Video(Path(folder), prompt=p, seed=i, **options) for i, p in enumerate(PROMPTS)]


def main():
    dense = run_all("dense")
    print("| Pattern | Density | Traffic, GiB | PSNR, mean | PSNR, lowest |\n|---|--:|--:|--:|--:|")
    for pattern in ("dense", *(sys.argv[1:] or PATTERNS)):
        videos = dense if pattern == "dense" else run_all(pattern)
        density = mean(video.report["density"] for video in videos)
        traffic = mean(video.report["bytes_moved"] for video in videos) / 2**30
        scores = [psnr(a.frames, b.frames) for a, b in zip(videos, dense, strict=True)]
        quality = "| |" if videos is dense else f"| {mean(scores):.1f} dB | {min(scores):.1f} dB"
        print(f"| `{pattern}` | {density:.0%} | {traffic:.2f} {quality} |", flush=True)


if __name__ == "__main__":
    main()
