"""Print PSNR against dense attention on the demo model, beside comfy-kitchen's sol_attn.

PYTHONPATH=tests python tests/benchmarks/demo_sol_attn.py [short] [long]
"""

import sys
import tempfile
from pathlib import Path
from statistics import mean

import torch
from comfy_kitchen.backends.eager import sol_attn
from diffusers.models.transformers import transformer_wan
from reference.diffusers_run import run_diffusers
from support.program import DEMO, Video, psnr

KEPT = 0.1
SIDE = 384
PROMPTS = (
    "a red circle moving left",
    "a blue square moving up on a yellow background",
    "a big white cross growing on a purple background",
    "an orange triangle moving down on a blue background",
    "a green ring moving right",
    "a small yellow circle moving up on a black background",
    "a purple square shrinking on a white background",
    "a big blue triangle moving right on a green background",
)
# The request, its dense steps and its prompts.
SETTINGS = {
    "short": ({"frames": 29, "steps": 10, "guidance": 1}, 2, PROMPTS[:4]),
    "long": ({"frames": 45, "steps": 16, "guidance": 1.5}, 3, PROMPTS),
}
EXACT_ATTENTION = transformer_wan.dispatch_attention_fn


def sol_attn_frames(request, dense_steps):
    """Its blocks are cubes of 4x4x4 tokens, as compact as ours."""
    side = SIDE // 16
    cubes = torch.arange((request["frames"] + 3) // 4 * side**2)
    order = cubes.view(-1, 4, side // 4, 4, side // 4, 4).permute(0, 2, 4, 1, 3, 5).flatten()

    def prepare(pipeline):
        def attend(q, k, v, *more, **named):
            if q.shape != k.shape or (pipeline.scheduler.step_index or 0) < dense_steps:
                return EXACT_ATTENTION(q, k, v, *more, **named)
            return sol_attn(*(x[:, order] for x in (q, k, v)), topk_ratio=KEPT)[:, order.argsort()]

        transformer_wan.dispatch_attention_fn = attend
        pipeline.to("cuda" if torch.cuda.is_available() else "cpu")

    return run_diffusers(DEMO, request, prepare=prepare).frames


def measure(request, dense_steps):
    """Each row's PSNR and density."""
    pinned = f"keep={KEPT},dense-steps={dense_steps},dense-layers=0"
    rows = {f"{name}:{pinned}": {"sparsity": f"{name}:{pinned}"} for name in ("top-k", "auto")}
    rows |= {speed: {"speed": speed} for speed in ("balanced", "fast")}
    with tempfile.TemporaryDirectory() as folder:
        dense = Video(Path(folder), speed="exact", **request).frames
        yield "sol_attn", psnr(sol_attn_frames(request, dense_steps), dense), None
        for name, options in rows.items():
            video = Video(Path(folder), **request, **options)
            yield name, psnr(video.frames, dense), video.report["density"]


def main():
    print("| Setting | Attention | Density | PSNR, mean | PSNR, lowest |\n|---|---|--:|--:|--:|")
    for setting in sys.argv[1:] or SETTINGS:
        request, dense_steps, prompts = SETTINGS[setting]
        request |= {"width": SIDE, "height": SIDE}
        clips = [
            list(measure(request | {"prompt": prompt, "seed": seed}, dense_steps))
            for seed, prompt in enumerate(prompts)
        ]
        for row in zip(*clips, strict=True):
            names, scores, densities = zip(*row, strict=True)
            density = f"{mean(densities):.0%}" if all(densities) else ""
            quality = f"{mean(scores):.1f} dB | {min(scores):.1f} dB"
            print(f"| {setting} | `{names[0]}` | {density} | {quality} |", flush=True)


if __name__ == "__main__":
    main()
