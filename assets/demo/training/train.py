"""Train the demo model and write it as a Diffusers folder.

The two parts are independent, and can train at the same time into one folder:

    python train.py vae --seconds 420 --out ../model &
    python train.py transformer --seconds 420 --out ../model
"""

import argparse
import json
from pathlib import Path
from typing import Any

import autoencoder
import denoiser
import torch
from diffusers import FlowMatchEulerDiscreteScheduler
from prompts import make_tokenizer, vocabulary
from torch import nn
from torch.fx.experimental import _config as shape_config


def write_json(path: Path, value: dict[str, Any]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value, indent=2) + "\n", encoding="utf-8")


def write_descriptions(out: Path) -> None:
    """Everything in the folder but the weights."""
    index = {
        "_class_name": "WanPipeline",
        "scheduler": ["diffusers", "FlowMatchEulerDiscreteScheduler"],
        "text_encoder": ["transformers", "UMT5EncoderModel"],
        # A T5 class would swap the rules in tokenizer.json for its own.
        "tokenizer": ["transformers", "PreTrainedTokenizerFast"],
        "transformer": ["diffusers", "WanTransformer3DModel"],
        "vae": ["diffusers", "AutoencoderKLWan"],
    }
    write_json(out / "model_index.json", index)
    roles = {"pad_token": "<pad>", "eos_token": "</s>", "unk_token": "<unk>"}
    write_json(
        out / "tokenizer" / "tokenizer_config.json",
        {"tokenizer_class": "PreTrainedTokenizerFast", **roles},
    )
    make_tokenizer().save(str(out / "tokenizer" / "tokenizer.json"))
    # Euler leaves smoother edges here than UniPC does.
    scheduler: Any = FlowMatchEulerDiscreteScheduler(shift=denoiser.FLOW_SHIFT)
    scheduler.save_pretrained(out / "scheduler")
    size = denoiser.DEFAULT
    write_json(
        out / "sparsp.json",
        {
            "version": 1,
            "name": "SparSP demo",
            "note": "a toy that draws one coloured shape in motion",
            "example_prompt": "a red circle moving left",
            "defaults": {
                "width": size.width,
                "height": size.height,
                "frames": size.frames,
                "steps": 16,
                "guidance": 1.5,
                "fps": 16,
            },
            "vocabulary": vocabulary(),
        },
    )


def resume(module: nn.Module, folder: Path) -> None:
    kind: Any = type(module)
    module.load_state_dict(kind.from_pretrained(folder).state_dict())


def save(module: Any, folder: Path) -> None:
    # Half precision halves the folder, and holds these weights more closely than bf16 would.
    nn.Module.to(module, "cpu", torch.float16)
    for weight in module.parameters():
        weight.data = weight.data.contiguous()
    module.save_pretrained(folder)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("part", choices=("vae", "transformer"))
    parser.add_argument("--seconds", type=float, required=True, help="how long to train")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--resume", action="store_true", help="start from the weights in --out")
    args = parser.parse_args()
    device = "cuda" if torch.cuda.is_available() else "cpu"
    torch.manual_seed(0)
    # Sizes that are equal by chance in the first batch would otherwise force a second compilation.
    shape_config.use_duck_shape = False
    torch.backends.cudnn.benchmark = True
    torch.set_float32_matmul_precision("high")

    if args.part == "vae":
        parts = {"vae": autoencoder.make_vae()}
    else:
        parts = {
            "transformer": denoiser.make_transformer(),
            "text_encoder": denoiser.make_text_encoder(),
        }
        write_descriptions(args.out)
    if args.resume:
        for name, module in parts.items():
            resume(module, args.out / name)
    if args.part == "vae":
        autoencoder.train_vae(parts["vae"], device, args.seconds)
    else:
        denoiser.train_denoiser(parts["transformer"], parts["text_encoder"], device, args.seconds)
    for name, module in parts.items():
        save(module, args.out / name)


if __name__ == "__main__":
    main()
