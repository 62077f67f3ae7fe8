"""Print a clip's predicted and measured seconds on pretended cards, from random_comfyui.py's files.

SPARSP_KERNELS=geforce PYTHONPATH=tests python tests/benchmarks/predicted_clips.py ComfyUI/models
"""

import argparse
import os
import tempfile
from pathlib import Path

from reference.pictures import draw_picture
from support.program import as_options, run_json

# As SPARSP_PRETEND takes them: each card's SMs, GB/s and GiB.
MIXES = (
    "56:22:24,56:6:24",
    "56:3:24,56:3:24",
    "80:22:24,40:6:16",
    "56:22:24,56:3:12",
    "40:12:24,40:6:24,40:6:24",
    "88:22:24,24:1.5:12",
)
STAGES = ("encode_text", "load", "denoise", "decode", "total")


def clip_options(folder: Path, work: Path, width: int, height: int) -> list[object]:
    draw_picture(width, height).save(work / "start.png")
    settings = {"model": folder, "prompt": "a fox", "image": work / "start.png"}
    settings |= {"preset": "distilled", "width": width, "height": height}
    options = as_options(settings | {"sparsity": "auto:keep=0.1"})
    for lora in sorted((folder / "loras").iterdir()):
        options += ["--lora", lora]
    return options


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("mixes", nargs="*", default=MIXES)
    arguments = parser.parse_args()
    print("| Cards | In the steps | Prompt | Loading | Steps | Decoding | In all | Off by |")
    with tempfile.TemporaryDirectory() as work:
        options = clip_options(arguments.folder, Path(work), 1280, 720)
        options += ["-o", Path(work, "clip.y4m"), "--overwrite"]
        for mix in arguments.mixes:
            environment = os.environ | {"SPARSP_PRETEND": mix}
            guess = run_json("generate", *options, "--dry-run", env=environment)
            report = run_json("generate", *options, env=environment)
            predicted, measured = guess["predicted_seconds"], report["seconds"]
            measured["total"] = sum(measured[stage] for stage in STAGES[:-1])
            used = sum(card["takes_steps"] for card in report["memory_plan"]["cards"])
            times = " | ".join(f"{predicted[stage]:.1f}, {measured[stage]:.1f}" for stage in STAGES)
            off = predicted["total"] / measured["total"] - 1
            print(f"| `{mix}` | {used} | {times} | {off:+.0%} |", flush=True)


if __name__ == "__main__":
    main()
