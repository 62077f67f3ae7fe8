"""Tiny Wan files that ComfyUI loads, workflows for them, and what ComfyUI made of those.

This renews the stored latents, with ComfyUI's requirements installed:
    COMFYUI=FOLDER PYTHONPATH=tests python tests/reference/comfyui_workflows.py
"""

import os
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image
from reference.checkpoints import read_weights, write_tiny_model
from reference.families import FAMILIES, UMT5, WAN_VAE
from reference.pictures import draw_picture
from reference.single_files import TRANSFORMER, renamed, save, vae_rules, with_tokenizer

STORED = Path(__file__).with_name("comfyui-latents.safetensors")
T5 = {"d_model": 4096, "d_ff": 32, "num_heads": 1, "num_layers": 2}
STOCK_NEGATIVE = (
    "色调艳丽，过曝，静态，细节模糊不清，字幕，风格，作品，画作，画面，静止，整体发灰，最差质量，"
    "低质量，JPEG压缩残留，丑陋的，残缺的，多余的手指，画得不好的手部，画得不好的脸部，畸形的，"
    "毁容的，形态畸形的肢体，手指融合，静止不动的画面，杂乱的背景，三条腿，背景人很多，倒着走"
)
USUAL = {"prompt": "(A red fox:1.5) leaping ((over)) a “frozen”\nlake &amp; \\(snow\\) (12: 0.4)"}
USUAL |= {"negative_prompt": STOCK_NEGATIVE, "width": 32, "height": 16, "frames": 5}
USUAL |= {"seed": 2**63 + 5, "guidance": 3.5, "steps": 6, "sampler": "euler", "scheduler": "simple"}
SAMPLERS = ("euler", "lcm", "dpmpp_2m", "uni_pc", "res_multistep")

WORKFLOWS = {
    f"{sampler} {scheduler} {steps}": {"sampler": sampler, "scheduler": scheduler, "steps": steps}
    for sampler in SAMPLERS
    for scheduler in ("simple", "beta")
    for steps in (6, 20)
}
WORKFLOWS |= {
    f"{sampler}, two experts": {"sampler": sampler, "image": "wide.png", "steps": 7, "shift": 5}
    for sampler in SAMPLERS
}
WORKFLOWS |= {
    "a switch step": {"image": "tall.png", "switch_step": 2, "sampler": "uni_pc"},
    "a last image": {"image": "wide.png", "last_image": "tall.png", "frames": 9},
    "a transparent image": {"image": "clear.png"},
    "a long prompt": {"prompt": "An old (sailor:0.7) drifting past 清晨的山谷 🎬. " * 45},
    "odd brackets": {"prompt": "a) fox (b:c) (:2) ((x:2) y) () (tail:-1) ( (open:1.2)"},
    "sigmas": {"sigmas": "0.98,0.9,0.55,0.2,0", "sampler": "dpmpp_2m", "steps": 4},
    "a source video": {"video": "source.png", "strength": 0.6, "sampler": "uni_pc"},
}
WORKFLOWS = {name: USUAL | own for name, own in WORKFLOWS.items()}


def write_files(root):
    """At the smallest sizes that ComfyUI recognises."""
    vae = WAN_VAE.but({"dim_mult": [1, 2, 4, 4], "num_res_blocks": 2})
    sizes = {"text_dim": 4096, "freq_dim": 256, "num_layers": 2}
    for name, experts in (("wan-14b", ["t2v"]), ("wan-a14b-i2v", ["i2v_high", "i2v_low"])):
        parts = FAMILIES[name].parts | {"vae": vae, "text_encoder": UMT5.but(T5)}
        family = replace(FAMILIES[name], parts=parts)
        folder = write_tiny_model(root / name, 1, 2, family, **sizes)
        for file, part in zip(experts, ("transformer", "transformer_2"), strict=False):
            weights = renamed(read_weights(folder / part), TRANSFORMER)
            save(weights, root / f"models/diffusion_models/{file}.safetensors")
    vae = renamed(read_weights(folder / "vae"), vae_rules(2, False))
    save(vae, root / "models/vae/vae.safetensors")
    encoder = with_tokenizer(read_weights(folder / "text_encoder"), folder)
    save(encoder, root / "models/text_encoders/umt5.safetensors")
    draw_picture(131, 40, 1).save(root / "wide.png")
    draw_picture(23, 37, 2).save(root / "tall.png")
    clear = draw_picture(32, 16, 3)
    clear.putalpha(Image.fromarray(np.tile(np.arange(32, dtype=np.uint8) * 8, (16, 1))))
    clear.save(root / "clear.png")
    for frame in range(5):
        draw_picture(32, 16, frame).save(root / f"source_{frame:04}.png")
    return root


def main():
    from reference.comfyui_nodes import ComfyUi

    with tempfile.TemporaryDirectory() as folder:
        comfyui = ComfyUi(os.environ["COMFYUI"], write_files(Path(folder)), T5)
        latents = {name: comfyui.run(**settings) for name, settings in WORKFLOWS.items()}
    save(latents, STORED, {"comfyui": sys.modules["comfyui_version"].__version__})


if __name__ == "__main__":
    main()
