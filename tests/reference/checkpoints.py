"""Folders in the published layout: tiny ones with seeded weights, and full-size ones."""

import json
import math
import re
import struct

import diffusers
import torch
import transformers
from reference.families import FAMILIES
from reference.vocabularies import write_json
from safetensors.torch import load_file, save_file

# (name, mean, deviation). Peaked attention and large modulations make a mistake show.
FIXED_SCALES = (
    (r"attn2\.norm_(added_)?[qk]\.weight", 1.3, 0.25),
    (r"norm_(added_)?[qk]\.weight", 1.7, 0.25),
    (r"scale_shift_table", 0.0, 0.4),
    (
        r"relative_attention_bias|shared\.|embed_tokens|(token|position|class)_embedding|r\.pos_embed$",
        0.0,
        1.0,
    ),
    (r"conv_y\.conv\.bias", 1.0, 0.2),
    (r"\.bias$", 0.0, 0.1),
    (r"gamma$", 1.0, 0.2),
)
# (name, multiple of 1 / sqrt(inputs)). T5 leaves its logits unscaled.
GAINS = (
    (r"SelfAttention\.q", 0.15),
    (r"conv_[yb]\.", 0.1),
    (r"time_proj|norm\w*\.linear", 0.8),
    (r"^(\w+_)?blocks\.\d\.attn1?\.to_v", 2.0),
    (r"decoder\.conv_out", 0.4),
)
STORED_AS = {"text_encoder": (torch.float16, 2), "vae": (torch.float32, 1)}


def seeded_tensor(name, shape, generator):
    fixed = [scale for pattern, *scale in FIXED_SCALES if re.search(pattern, name)]
    gain = next((gain for pattern, gain in GAINS if re.search(pattern, name)), 1.0)
    usual = (1.0, 0.2) if len(shape) == 1 else (0.0, gain / math.sqrt(math.prod(shape[1:])))
    mean, deviation = fixed[0] if fixed else usual
    return torch.randn(shape, generator=generator, device=generator.device) * deviation + mean


def write_config(folder, class_name, config):
    """Returns the part's library, and its tensors as {name: shape}."""
    with torch.device("meta"):
        if is_diffusers := hasattr(diffusers, class_name):
            module = getattr(diffusers, class_name)(**config)
            module.save_config(folder)
        else:
            model_class = getattr(transformers, class_name)
            module = model_class(model_class.config_class.from_dict(dict(config)))
            write_json(folder / "config.json", {"model_type": module.config.model_type} | config)
    prefix = "text_model." if class_name == "CLIPTextModel" else ""
    shapes = {prefix + n.removeprefix(prefix): tuple(w.shape) for n, w in module.named_parameters()}
    return "diffusers" if is_diffusers else "transformers", shapes


def write_descriptions(folder, name, tiny_transformer=None):
    """Everything but weights. Returns each part's tensors as {name: shape}."""
    family = FAMILIES[name] if isinstance(name, str) else name
    index = family.index | {"scheduler": ["diffusers", family.scheduler.name]}
    scheduler = getattr(diffusers, family.scheduler.name)(**family.scheduler.config)
    scheduler.save_pretrained(folder / "scheduler")
    vocabularies = {}
    for part, write in family.tokenizers.items():
        vocabularies[part.replace("tokenizer", "text_encoder")] = {
            "vocab_size": write(folder / part)
        }
        # A named class would swap the rules in a tokenizer.json for its own.
        named = "T5Tokenizer" if part == "tokenizer" else "CLIPTokenizer"
        has_rules = (folder / part / "tokenizer.json").exists()
        index[part] = ["transformers", "PreTrainedTokenizerFast" if has_rules else named]
    shapes = {}
    for part, sizes in family.parts.items():
        config = sizes.config
        if tiny_transformer is not None:
            config = config | sizes.tiny | vocabularies.get(part, {})
            config |= tiny_transformer if part.startswith("transformer") else {}
            if "added_kv_proj_dim" in config:
                config["added_kv_proj_dim"] = 128 * config["num_attention_heads"]
        library, shapes[part] = write_config(folder / part, sizes.name, config)
        index[part] = [library, sizes.name]
    if "image_encoder" in shapes:
        index["image_processor"] = ["transformers", "CLIPImageProcessorPil"]
        settings = {"do_center_crop": False, "size": {"height": 224, "width": 224}}
        write_json(folder / "image_processor" / "preprocessor_config.json", settings)
    write_json(folder / "model_index.json", index)
    return shapes


def write_weights(folder, tensors, shards=1):
    """Replaces the part's weights."""
    for old in folder.glob("*.safetensors*"):
        old.unlink()
    stem = "model" if "encoder" in folder.name else "diffusion_pytorch_model"
    places = {}
    for shard in range(shards):
        file = f"{stem}{f'-{shard + 1:05}-of-{shards:05}' if shards > 1 else ''}.safetensors"
        names = list(tensors)[shard::shards]
        save_file({name: tensors[name] for name in names}, folder / file, {"format": "pt"})
        places |= dict.fromkeys(names, file)
    if shards > 1:
        write_json(
            folder / f"{stem}.safetensors.index.json", {"metadata": {}, "weight_map": places}
        )


def write_hollow_file(path, shapes):
    """A true header before a hole, which takes no room on the disk."""
    header, end = {}, 0
    for name, shape in shapes.items():
        start, end = end, end + 2 * math.prod(shape)
        header[name] = {"dtype": "BF16", "shape": shape, "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    with path.open("wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        file.truncate(8 + len(text) + end)


def read_weights(folder):
    return {
        n: t.clone() for f in sorted(folder.glob("*.safetensors")) for n, t in load_file(f).items()
    }


def write_tiny_model(folder, seed, heads, family="wan-14b", **transformer):
    """The parts are stored in different types, and most of them in shards."""
    generator = torch.Generator().manual_seed(seed)
    parts = write_descriptions(folder, family, {"num_attention_heads": heads} | transformer)
    for part, shapes in parts.items():
        dtype, shards = STORED_AS.get(part, (torch.bfloat16, 3))
        tensors = {n: seeded_tensor(n, shape, generator).to(dtype) for n, shape in shapes.items()}
        write_weights(folder / part, tensors, shards)
    return folder
