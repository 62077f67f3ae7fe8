"""Wan2.1 folders in the published layout: tiny ones with seeded weights, and full-size ones."""

import io
import json
import math
import random
import re

import diffusers
import sentencepiece
import tokenizers
import torch
import transformers
from safetensors.torch import save_file

UMT5_XXL = {
    "model_type": "umt5",
    "feed_forward_proj": "gated-gelu",
    "vocab_size": 256384,
    "d_model": 4096,
    "d_kv": 64,
    "d_ff": 10240,
    "num_heads": 64,
    "num_layers": 24,
}
FULL_SIZES = {
    "1.3B": {"num_attention_heads": 12, "num_layers": 30, "ffn_dim": 8960},
    "14B": {"num_attention_heads": 40, "num_layers": 40, "ffn_dim": 13824},
}
PHRASES = (
    ("A red fox", "An old sailor", "Two paper boats", "The baker's cat"),
    ("drifting past", "circling around", "leaping over"),
    ("a frozen lake,  ", "a quiet café;", "12 wooden bridges &amp;"),
    ("it’s 2048 AD,", "“35mm” film grain.", "slow zoom 🎬"),
    ("清晨的山谷，夜晚的街道", "安静的海边（雾）"),
)
# (name, mean, deviation). Peaked attention and large modulations make a mistake show.
FIXED_SCALES = (
    (r"attn2\.norm_[qk]", 1.3, 0.25),
    (r"norm_[qk]", 1.7, 0.25),
    (r"scale_shift_table", 0.0, 0.4),
    (r"relative_attention_bias|shared\.", 0.0, 1.0),
    (r"\.bias$", 0.0, 0.1),
    (r"norm\d?\.weight$|gamma$", 1.0, 0.2),
)
# (name, multiple of 1 / sqrt(inputs)). T5 leaves its logits unscaled.
GAINS = (
    (r"SelfAttention\.q", 0.15),
    (r"time_proj", 0.8),
    (r"attn1\.to_v", 2.0),
    (r"conv_out", 0.4),
)


def write_json(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value, indent=1), encoding="utf-8")


def draw_prompt(rng):
    return " ".join(rng.choice(phrases) for phrases in PHRASES)


def write_tokenizer(folder):
    """UMT5's rules over a small vocabulary, which lacks the emoji. Returns its size."""
    rng = random.Random(0)
    lines = [draw_prompt(rng).replace("🎬", "") for _ in range(60)]
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([*lines, " ".join(map(chr, range(33, 127)))]),
        model_writer=model,
        **{"pad_id": 0, "eos_id": 1, "bos_id": 2, "unk_id": 3},
        **{"vocab_size": 200, "hard_vocab_limit": False, "character_coverage": 1.0},
        **{"normalization_rule_name": "identity", "num_threads": 1, "minloglevel": 2},
    )
    trained = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    pieces = [(trained.id_to_piece(i), trained.get_score(i)) for i in range(len(trained))]
    tokenizer = tokenizers.Tokenizer(tokenizers.models.Unigram(pieces, unk_id=3))
    tokenizer.normalizer = tokenizers.normalizers.Replace(tokenizers.Regex(" {2,}"), " ")
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Metaspace()
    tokenizer.post_processor = tokenizers.processors.TemplateProcessing(
        single="$A </s>", special_tokens=[("</s>", 1)]
    )
    tokenizer.add_special_tokens([piece for piece, _ in pieces[:4]])
    write_json(folder / "tokenizer_config.json", {"pad_token": "<pad>"})
    tokenizer.save(str(folder / "tokenizer.json"))
    return len(pieces)


def seeded_tensor(name, shape, generator):
    fixed = [scale for pattern, *scale in FIXED_SCALES if re.search(pattern, name)]
    gain = next((gain for pattern, gain in GAINS if re.search(pattern, name)), 1.0)
    mean, deviation = fixed[0] if fixed else (0.0, gain / math.sqrt(math.prod(shape[1:])))
    return torch.randn(shape, generator=generator, device=generator.device) * deviation + mean


def write_descriptions(folder, transformer, text_encoder, vae):
    """Everything but weights and tokenizer. Returns each part's tensors as {name: shape}."""
    index = {
        "_class_name": "WanPipeline",
        "scheduler": ["diffusers", "UniPCMultistepScheduler"],
        "text_encoder": ["transformers", "UMT5EncoderModel"],
        # A T5 class would swap the rules in tokenizer.json for its own.
        "tokenizer": ["transformers", "PreTrainedTokenizerFast"],
        "transformer": ["diffusers", "WanTransformer3DModel"],
        "vae": ["diffusers", "AutoencoderKLWan"],
    }
    write_json(folder / "model_index.json", index)
    diffusers.UniPCMultistepScheduler(
        prediction_type="flow_prediction", use_flow_sigmas=True, flow_shift=3.0
    ).save_pretrained(folder / "scheduler")
    write_json(folder / "text_encoder" / "config.json", text_encoder)
    with torch.device("meta"):
        modules = {
            "transformer": diffusers.WanTransformer3DModel(**transformer),
            "vae": diffusers.AutoencoderKLWan(**vae),
            "text_encoder": transformers.UMT5EncoderModel(
                transformers.UMT5Config.from_dict(dict(text_encoder))
            ),
        }
    modules["transformer"].save_config(folder / "transformer")
    modules["vae"].save_config(folder / "vae")
    return {
        part: {name: tuple(weight.shape) for name, weight in module.named_parameters()}
        for part, module in modules.items()
    }


def write_weights(folder, shapes, dtype, generator, shards):
    stem = "model" if folder.name == "text_encoder" else "diffusion_pytorch_model"
    places = {}
    for shard in range(shards):
        file = f"{stem}{f'-{shard + 1:05}-of-{shards:05}' if shards > 1 else ''}.safetensors"
        names = list(shapes)[shard::shards]
        tensors = {n: seeded_tensor(n, shapes[n], generator).to(dtype).cpu() for n in names}
        save_file(tensors, folder / file, {"format": "pt"})
        places |= dict.fromkeys(names, file)
    if shards > 1:
        write_json(
            folder / f"{stem}.safetensors.index.json", {"metadata": {}, "weight_map": places}
        )


def write_tiny_model(folder, seed, heads, head_size=128):
    """Each part is stored in another type, and two of them in shards."""
    text = {"d_model": 32, "d_ff": 48, "num_heads": 2, "num_layers": 2}
    parts = write_descriptions(
        folder,
        {"num_attention_heads": heads, "attention_head_dim": head_size, "num_layers": 3}
        | {"text_dim": 32, "ffn_dim": 192, "freq_dim": 64},
        UMT5_XXL | text | {"vocab_size": write_tokenizer(folder / "tokenizer")},
        {"base_dim": 8, "dim_mult": [1, 1, 2, 2], "num_res_blocks": 1},
    )
    generator = torch.Generator().manual_seed(seed)
    write_weights(folder / "transformer", parts["transformer"], torch.bfloat16, generator, 3)
    write_weights(folder / "text_encoder", parts["text_encoder"], torch.float16, generator, 2)
    write_weights(folder / "vae", parts["vae"], torch.float32, generator, 1)
