"""MiniMax-H3: folders in the published layout, Diffusers' results, and ComfyUI's names."""

import json
import re
from types import SimpleNamespace

import diffusers
import tokenizers
import torch
import transformers
from diffusers.modular_pipelines.minimax_h3 import MiniMaxH3Blocks, MiniMaxH3ModularPipeline
from PIL import Image
from reference.checkpoints import read_weights, seeded_tensor, write_weights
from reference.single_files import renamed
from reference.vocabularies import train_pairs, training_lines, write_json

QWEN_TEXT = {"hidden_size": 5120, "intermediate_size": 25600, "num_hidden_layers": 64}
QWEN_TEXT |= {"num_attention_heads": 64, "num_key_value_heads": 8}
QWEN_TEXT["rope_parameters"] = {"rope_type": "default", "rope_theta": 5e6}
SPECIAL_TOKENS = ("endoftext", "vision_start", "vision_end", "image_pad", "video_pad")
PICTURES = {"patch_size": 16, "image_mean": [0.5] * 3, "image_std": [0.5] * 3}
PICTURES["size"] = {"shortest_edge": 3136, "longest_edge": 1 << 24}

TINY = {
    "transformer": {"num_attention_heads": 4, "hidden_size": 256, "num_layers": 3, "ffn_dim": 512}
    | {"text_dim": 64, "time_embed_hidden_dim": 48, "time_embed_dim": 32},
    "vae": {"block_out_channels": [32, 32, 64, 64, 64, 64], "layers_per_block": 1}
    | {"decoder_num_layers": 2, "decoder_num_attention_heads": 4},
    "audio_vae": {"encoder_dim": 2, "latent_dim": 64, "decoder_dim": 128},
    "text": {"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 51}
    | {"num_attention_heads": 2, "num_key_value_heads": 1},
    "vision": {"hidden_size": 128, "intermediate_size": 32, "depth": 26}
    | {"out_hidden_size": 64, "num_position_embeddings": 49},
}


def write_tokenizer(folder):
    """Both as a tokenizer.json, and as the vocabulary and merges that ComfyUI has."""
    tokenizer = transformers.Qwen2Tokenizer().backend_tokenizer
    tokenizer.model = tokenizers.models.BPE()
    rules = train_pairs(tokenizer, training_lines(), 380) | {"added_tokens": []}
    tokenizer = tokenizers.Tokenizer.from_str(json.dumps(rules))
    tokenizer.add_special_tokens([f"<|{name}|>" for name in SPECIAL_TOKENS])
    added = {i: {"content": t.content} for i, t in tokenizer.get_added_tokens_decoder().items()}
    settings = {"tokenizer_class": "Qwen2Tokenizer", "added_tokens_decoder": added}
    write_json(folder / "tokenizer_config.json", settings)
    tokenizer.save(str(folder / "tokenizer.json"))
    tokenizer.model.save(str(folder))
    return tokenizer


def write_descriptions(folder, sizes=None):
    """Everything but weights. Returns each part, on the meta device."""
    sizes = sizes or dict.fromkeys(TINY, {})
    tokenizer = write_tokenizer(folder / "tokenizer")
    ids = {name: tokenizer.token_to_id(f"<|{name}|>") for name in SPECIAL_TOKENS}
    words = {"vocab_size": tokenizer.get_vocab_size()} if sizes["text"] else {}
    qwen = transformers.Qwen3VLConfig(
        text_config=QWEN_TEXT | sizes["text"] | words,
        vision_config={"out_hidden_size": 5120} | sizes["vision"],
        image_token_id=ids["image_pad"],
        video_token_id=ids["video_pad"],
    )

    def statistics(count):
        spread = torch.linspace(-0.4, 0.5, count, device="cpu")
        return {"latents_mean": spread.tolist(), "latents_std": (1 - spread).tolist()}

    with torch.device("meta"):
        parts = {
            "transformer": diffusers.MiniMaxH3Transformer3DModel(**sizes["transformer"]),
            "vae": diffusers.AutoencoderKLMiniMaxH3(**sizes["vae"], **statistics(24)),
            "text_encoder": transformers.Qwen3VLForConditionalGeneration(qwen),
        }
    # Its filters are computed as it is made.
    parts["audio_vae"] = diffusers.AutoencoderKLMiniMaxH3Audio(
        **sizes["audio_vae"], **statistics(32)
    )
    for name in ("transformer", "vae", "audio_vae"):
        parts[name].save_config(folder / name)
    qwen.save_pretrained(folder / "text_encoder")
    for name, shift in (("scheduler", 12.0), ("audio_scheduler", 3.0)):
        diffusers.MiniMaxH3Scheduler(shift).save_pretrained(folder / name)
    write_json(folder / "processor" / "preprocessor_config.json", PICTURES)
    write_json(folder / "modular_model_index.json", {"_class_name": "MiniMaxH3ModularPipeline"})
    return parts


def write_tiny_h3(folder):
    generator = torch.Generator().manual_seed(1)
    # Without these, deep stacks would saturate and hide mistakes.
    gains = {
        r"convs\d.*weight_g$|(ups|convs\d).*bias": 0.3,
        r"act\.(alpha|beta)|scale[12]$": 0.3,
        r"o_proj|down_proj|fc2": 0.3,
    }
    gains |= {r"adaln_proj|norm_out\.linear|decoder\.proj_out": 0.5, "conv_post.weight_g": 0.2}
    for part, module in write_descriptions(folder, TINY).items():
        tensors = module.state_dict()
        for name, tensor in module.named_parameters():
            shape = (len(tensor),) if name.endswith("weight_g") else tensor.shape
            tensors[name] = seeded_tensor(name, shape, generator).reshape(tensor.shape)
            for pattern, gain in gains.items():
                tensors[name] *= gain if re.search(pattern, name) else 1
        write_weights(folder / part, tensors, 2)
    return folder


class AnyLength(MiniMaxH3ModularPipeline):
    min_duration = 0


def run_h3(folder, settings, prepare=None):
    """Takes SparSP's options."""
    pipeline = AnyLength(blocks=MiniMaxH3Blocks())
    parts = {
        name: kind.from_pretrained(folder / name)
        for name, kind in {
            "transformer": diffusers.MiniMaxH3Transformer3DModel,
            "vae": diffusers.AutoencoderKLMiniMaxH3,
            "audio_vae": diffusers.AutoencoderKLMiniMaxH3Audio,
            "text_encoder": transformers.Qwen3VLForConditionalGeneration,
            "scheduler": diffusers.MiniMaxH3Scheduler,
            "audio_scheduler": diffusers.MiniMaxH3Scheduler,
        }.items()
    }
    rules = str(folder / "tokenizer" / "tokenizer.json")
    pipeline.update_components(
        tokenizer=transformers.TokenizersBackend(tokenizer_file=rules), **parts
    )
    # The whole processor would need torchvision, for videos.
    picture_id = pipeline.text_encoder.config.image_token_id
    pipeline.processor = SimpleNamespace(
        image_processor=transformers.Qwen2VLImageProcessorPil(**PICTURES),
        create_mm_token_type_ids=lambda ids: [[int(one == picture_id) for one in ids[0]]],
    )
    pipeline.set_progress_bar_config(disable=True)
    if prepare is not None:
        prepare(pipeline)
    state = pipeline(
        **{name: settings[name] for name in ("prompt", "width", "height")},
        **{name: Image.open(settings[name]) for name in {"image", "last_image"} & set(settings)},
        num_frames=settings["frames"],
        num_inference_steps=settings["steps"] + 1,
        generator=torch.Generator().manual_seed(settings["seed"]),
        output_type="np",
    )
    return SimpleNamespace(
        latents=state.get("latents").numpy(),
        audio_latents=state.get("audio_latents").numpy(),
        frames=state.get("videos")[0],
        sound=state.get("audio")[0].numpy(),
    )


FILES = {
    "transformer": "diffusion_models/minimax_h3_fl2va.safetensors",
    "text_encoder": "text_encoders/qwen3vl_32b_minimax_h3.safetensors",
    "vae": "vae/minimax_h3_video_vae.safetensors",
    "audio_vae": "vae/minimax_h3_audio_vae_fp32.safetensors",
}
TRANSFORMER = (
    (r"^transformer_blocks|refiner_blocks", "blocks"),
    (r"^proj_in", "video_patch_proj"),
    (r"^audio_proj_in", "audio_patch_proj"),
    (r"^context_embedder", "condition_proj"),
    (r"linear_1", "proj_in"),
    (r"^norm_out\.norm", "final_layer.norm"),
    (r"^norm_out", "final_layer.adaln_proj"),
    (r"^proj_out", "final_layer.video_out"),
    (r"^audio_proj_out", "final_layer.audio_out"),
    (r"linear_2", "proj_out"),
    (r"norm_([qk])", r"\1_norm"),
    (r"to_out\.0", "out_proj"),
    (r"to_qkv", "qkv_proj"),
    (r"ff\.net\.0\.proj", "mlp.fc1"),
    (r"ff\.net\.2", "mlp.fc2"),
)
VAE = (
    (r"down_blocks", "down"),
    (r"resnets", "block"),
    (r"conv_shortcut", "nin_shortcut"),
    (r"downsamplers\.0", "downsample"),
    (r"decoder\.proj_in", "decoder.x_embedder"),
    (r"to_out\.0", "to_out"),
    (r"net\.0\.proj", "w1"),
    (r"net\.2", "w2"),
)


def fused(tensors, rows_together=None):
    """With Q, K and V in one tensor, and the gate first."""
    tensors = dict(tensors)
    for name in list(tensors):
        if ".to_q." in name:
            parts = [tensors.pop(name.replace("to_q", f"to_{part}")) for part in "qkv"]
            groups = [part.unflatten(0, (-1, rows_together or len(part))) for part in parts]
            tensors[name.replace("to_q", "to_qkv")] = torch.cat(groups, 1).flatten(0, 1)
        if "net.0.proj" in name:
            tensors[name] = tensors[name].roll(len(tensors[name]) // 2, 0)
    return tensors


def as_in_comfyui(folder, part, tensors=None):
    tensors = tensors or read_weights(folder / part)
    if part == "transformer":
        return renamed(fused(tensors), TRANSFORMER) | {"rope.inv_freq": torch.ones(16)}
    if part == "text_encoder":
        kept = {n: t for n, t in tensors.items() if not re.search(r"lm_head|\.[56]\d\.|l\.norm", n)}
        return renamed(kept, ((r"language_model\.", ""), (r"model\.visual", "visual")))
    config = json.loads((folder / part / "config.json").read_text())
    tensors |= {name: torch.tensor(config[name]) for name in ("latents_mean", "latents_std")}
    if part == "vae":
        return renamed(fused(tensors, 64), VAE) | {"decoder.mask_token": torch.zeros(1, 1, 256)}
    for name in [name for name in tensors if name.endswith("weight_v")]:
        parts = tensors.pop(name), tensors.pop(name[:-1] + "g")
        tensors[name[:-2]] = torch._weight_norm(*parts)
    return tensors
