"""Write ComfyUI's files for Wan2.2 image to video at full size, with random weights.

PYTHONPATH=tests python tests/benchmarks/random_comfyui.py ComfyUI/models
"""

import argparse
import tempfile
from pathlib import Path

import torch
from reference.checkpoints import seeded_tensor, write_descriptions
from reference.single_files import TRANSFORMER, renamed, save, to_fp8, vae_rules, with_tokenizer

RANK = 64


def draw(shapes, generator, in_fp8=lambda name: False):
    """A tensor at a time, so that the host holds only what the file will."""
    tensors = {}
    for name, shape in shapes.items():
        drawn = {name: seeded_tensor(name, shape, generator).half()}
        if in_fp8(name):
            drawn, _ = to_fp8(drawn, torch.float8_e4m3fn, ".scale_weight")
        tensors |= {key: tensor.cpu() for key, tensor in drawn.items()}
    return tensors


def lora_shapes(shapes):
    layers = {n.removesuffix(".weight"): s for n, s in shapes.items() if len(s) == 2}
    return {
        f"{layer}.{key}.weight": shape
        for layer, (outputs, inputs) in layers.items()
        if layer.startswith("blocks")
        for key, shape in (("lora_down", (RANK, inputs)), ("lora_up", (outputs, RANK)))
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    generator = torch.Generator("cuda" if torch.cuda.is_available() else "cpu").manual_seed(0)
    with tempfile.TemporaryDirectory() as configs:
        shapes = write_descriptions(Path(configs), "wan-a14b-i2v")
        encoder = draw(shapes["text_encoder"], generator, lambda name: "block" in name)
        encoder = with_tokenizer(encoder, Path(configs))
    save(encoder, folder / "text_encoders" / "umt5_xxl_fp8_e4m3fn_scaled.safetensors")
    vae = renamed(draw(shapes["vae"], generator), vae_rules(2, False))
    save(vae, folder / "vae" / "wan_2.1_vae.safetensors")
    for noise in ("high_noise", "low_noise"):
        expert = draw(shapes["transformer"], generator, lambda name: name.startswith("blocks"))
        name = f"wan2.2_i2v_{noise}_14B_fp8_scaled.safetensors"
        save(renamed(expert, TRANSFORMER), folder / "diffusion_models" / name)
        lora = {n: t / 4 for n, t in draw(lora_shapes(shapes["transformer"]), generator).items()}
        name = f"wan2.2_i2v_lightx2v_4steps_lora_v1_{noise}.safetensors"
        save(renamed(lora, TRANSFORMER, "diffusion_model."), folder / "loras" / name)


if __name__ == "__main__":
    main()
