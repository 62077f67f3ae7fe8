"""Write ComfyUI's usual files for MiniMax-H3 at full size, with random weights. It needs a GPU.

PYTHONPATH=tests python tests/benchmarks/random_h3.py ComfyUI
"""

import argparse
import re
import shutil
import tempfile
from pathlib import Path

import comfy_kitchen
import torch
from reference.checkpoints import seeded_tensor
from reference.h3 import FILES, as_in_comfyui, write_descriptions
from reference.kitchen_formats import convrot, nvfp4_with_awq
from reference.single_files import save

PACKED = {
    "transformer": (r"^blocks.*(attn\.\w+_proj|fc\d)\.weight", convrot),
    "text_encoder": (r"layers.*_proj\.weight", nvfp4_with_awq),
    "vae": (r"blocks.*(to_\w+|w\d)\.weight", convrot),
}


def pruned(tensors):
    kept = {n: t for n, t in tensors.items() if not n.startswith("time_embedder")}
    kept |= {n: t[:, :8] for n, t in kept.items() if n.endswith("adaln_proj.linear.weight")}
    return kept | {"adaln_t_table": torch.empty(1025, 8, device="meta")}


def draw(tensors, layers, pack):
    """Those that have no values yet, one at a time."""
    generator = torch.Generator("cuda").manual_seed(0)
    drawn = {}
    for name, tensor in tensors.items():
        if not tensor.is_meta:
            drawn[name] = tensor
            continue
        values = seeded_tensor(name, tensor.shape, generator).bfloat16()
        leaves = pack(values)[0] if re.search(layers, name) else {}
        named = {name.removesuffix("weight") + leaf: one for leaf, one in leaves.items()}
        drawn |= {key: one.cpu() for key, one in (named or {name: values}).items()}
    return drawn


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    # Its faster NVFP4 quantisers need an RTX 50.
    with tempfile.TemporaryDirectory() as configs, comfy_kitchen.use_backend("eager"):
        for part, module in write_descriptions(Path(configs)).items():
            tensors = as_in_comfyui(Path(configs), part, module.state_dict())
            tensors = pruned(tensors) if part == "transformer" else tensors
            tensors = draw(tensors, *PACKED[part]) if part in PACKED else tensors
            save(tensors, folder / "models" / FILES[part])
        shutil.copytree(Path(configs, "tokenizer"), folder / "comfy/text_encoders/qwen25_tokenizer")


if __name__ == "__main__":
    main()
