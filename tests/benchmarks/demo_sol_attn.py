"""Print PSNR against dense attention on the demo model, beside comfy-kitchen's sol_attn.

PYTHONPATH=tests python tests/benchmarks/demo_sol_attn.py [short] [long] [--also SPARSITY...]
"""

import argparse
import json
import tempfile
from pathlib import Path
from statistics import mean

import torch
from comfy_kitchen.backends.eager import sol_attn
from diffusers.models.transformers import transformer_wan
from reference.diffusers_run import run_diffusers
from support.program import DEMO, psnr, read_y4m, run_json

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


def our_clips(jobs):
    """Each one's frames and density. As one batch, since starting takes longer than a clip."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "jobs.json").write_text(json.dumps(jobs), "utf-8")
        options = ("--jobs", Path(folder, "jobs.json"), "-o", Path(folder, "{index}.y4m"))
        for job in run_json("generate", *options)["jobs"]:
            yield read_y4m(Path(job["output"])), job["report"]["density"]


def compare(setting, others):
    request, dense_steps, prompts = SETTINGS[setting]
    request |= {"width": SIDE, "height": SIDE}
    requests = [request | {"prompt": prompt, "seed": seed} for seed, prompt in enumerate(prompts)]
    pinned = f"keep={KEPT},dense-steps={dense_steps},dense-layers=0"
    rows = [{"sparsity": one} for one in (f"top-k:{pinned}", f"auto:{pinned}", *others)]
    rows += [{"speed": "balanced"}, {"speed": "fast"}]
    clips = our_clips([one | row for row in ({"speed": "exact"}, *rows) for one in requests])
    dense = [next(clips)[0] for _ in requests]

    def show(name, videos, density=""):
        scores = [psnr(video, exact) for video, exact in zip(videos, dense, strict=True)]
        quality = f"{mean(scores):.1f} dB | {min(scores):.1f} dB"
        print(f"| {setting} | `{name}` | {density} | {quality} |", flush=True)

    for row in rows:
        videos, densities = zip(*(next(clips) for _ in requests), strict=True)
        show(*row.values(), videos, f"{mean(densities):.0%}")
    show("sol_attn", (sol_attn_frames(one, dense_steps) for one in requests))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("settings", nargs="*", default=SETTINGS)
    parser.add_argument("--also", nargs="+", default=())
    arguments = parser.parse_args()
    print("| Setting | Attention | Density | PSNR, mean | PSNR, lowest |\n|---|---|--:|--:|--:|")
    for setting in arguments.settings:
        compare(setting, arguments.also)


if __name__ == "__main__":
    main()
