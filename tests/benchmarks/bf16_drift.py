"""Print how far bf16 moves each family's latents from Diffusers' in fp32, on small checkpoints.

PYTHONPATH=tests python tests/benchmarks/bf16_drift.py
"""

import tempfile
from pathlib import Path

import torch
from reference.checkpoints import write_tiny_model
from reference.diffusers_run import run_diffusers
from reference.pictures import draw_picture
from support.program import Denoised, relative_error

NAMES = ("wan-14b", "wan-i2v", "wan-a14b", "wan-5b", "hunyuan", "cogvideox-2b", "cogvideox-5b")
SETTINGS = {"prompt": "a red fox leaps over a stream", "width": 160, "height": 96, "frames": 17}
SETTINGS |= {"steps": 4, "guidance": 4.0, "seed": 3}


def drifts(family, folder):
    model = write_tiny_model(folder / "model", 3, 4, family)
    settings = dict(SETTINGS)
    if family == "wan-i2v":
        settings["image"] = folder / "start.png"
        draw_picture(settings["width"], settings["height"]).save(settings["image"])
    exact = run_diffusers(model, settings).latents
    ours = Denoised(folder, model=model, precision="bf16", sparsity="dense", **settings).latents
    noise = None
    if family.startswith("cogvideox"):
        # Its pipeline draws noise in the model's type, which would give another video.
        generator = torch.Generator().manual_seed(settings["seed"])
        noise = torch.randn(exact.shape, generator=generator).bfloat16()
    theirs = run_diffusers(model, settings, noise=noise, dtype=torch.bfloat16).latents
    return relative_error(ours, exact), relative_error(theirs, exact)


def main():
    print("| Family | SparSP in bf16 | Diffusers in bf16 |\n|---|--:|--:|")
    for family in NAMES:
        with tempfile.TemporaryDirectory() as folder:
            ours, theirs = drifts(family, Path(folder))
        print(f"| {family} | {ours:.1%} | {theirs:.1%} |", flush=True)


if __name__ == "__main__":
    main()
