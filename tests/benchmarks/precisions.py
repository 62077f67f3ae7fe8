"""Print how far each precision moves the demo model's dense result from fp32, on a GPU.

PYTHONPATH=tests python tests/benchmarks/precisions.py
"""

import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import mean

from benchmarks.demo_patterns import PROMPTS
from support.program import Video, psnr, relative_error

OPTIONS = (
    "--precision bf16",
    "--precision int8",
    "--precision int8 --ranks 4 --strategy ulysses",
)


def run_all(options):
    arguments = ("--device", "cuda", "--sparsity", "dense", *options.split())
    with tempfile.TemporaryDirectory() as folder:
        return [Video(Path(folder), *arguments, prompt=p, seed=i) for i, p in enumerate(PROMPTS)]


def main():
    with ThreadPoolExecutor() as pool:
        exact, *others = pool.map(run_all, ("--precision fp32", *OPTIONS))
    print("| Options | Latents | PSNR |\n|---|--:|--:|")
    for options, videos in zip(OPTIONS, others, strict=True):
        pairs = list(zip(videos, exact, strict=True))
        error = mean(relative_error(a.latents, b.latents) for a, b in pairs)
        score = mean(psnr(a.frames, b.frames) for a, b in pairs)
        print(f"| `{options}` | {error:.1%} | {score:.1f} dB |")


if __name__ == "__main__":
    main()
