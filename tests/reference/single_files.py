"""Wan's parts as single files: the other namings, FP8 and GGUF."""

import json
import re

import gguf
import numpy as np
import torch
from gguf import GGMLQuantizationType as Type
from safetensors.torch import save_file

# Each takes Diffusers' names to others, one substitution after another.
TRANSFORMER = (
    (r"condition_embedder\.(text|time)_embedder\.linear_1", r"\1_embedding.0"),
    (r"condition_embedder\.(text|time)_embedder\.linear_2", r"\1_embedding.2"),
    (r"condition_embedder\.time_proj", "time_projection.1"),
    *(
        (f"condition_embedder.image_embedder.{name}", f"img_emb.proj.{index}")
        for name, index in (("norm1", 0), ("ff.net.0.proj", 1), ("ff.net.2", 3), ("norm2", 4))
    ),
    ("condition_embedder.image_embedder.pos_embed", "img_emb.emb_pos"),
    (r"^proj_out", "head.head"),
    (r"^scale_shift_table", "head.modulation"),
    ("scale_shift_table", "modulation"),
    (r"ffn\.net\.(\d)(\.proj)?", r"ffn.\1"),
    (r"to_(\w)(ut\.0)?", r"\1"),
    (r"add_(\w)_proj", r"\1_img"),
    ("added_k", "k_img"),
    ("attn1", "self_attn"),
    ("attn2", "cross_attn"),
    ("norm2", "norm3"),
)
T5_OF_WAN = (
    ("shared", "token_embedding"),
    ("encoder.final_layer_norm", "norm"),
    (r"layer\.(\d)\.layer_norm", lambda match: f"norm{int(match[1]) + 1}"),
    ("layer.0.SelfAttention.relative_attention_bias", "pos_embedding.embedding"),
    ("layer.0.SelfAttention", "attn"),
    *(
        (f"layer.1.DenseReluDense.{a}", f"ffn.{b}")
        for a, b in (("wi_0", "gate.0"), ("wi_1", "fc1"), ("wo", "fc2"))
    ),
    ("encoder.block", "blocks"),
)


def renamed(tensors, rules, prefix=""):
    def rename(name):
        for pattern, replacement in rules:
            name = re.sub(pattern, replacement, name)
        return prefix + name

    return {rename(name): tensor for name, tensor in tensors.items()}


def vae_rules(blocks, is_residual):
    """`blocks` is the config's num_res_blocks."""
    if is_residual:
        levels = (
            (r"(up|down)_blocks\.(\d)\.resnets", r"\1samples.\2.\1samples"),
            (r"down_blocks\.(\d)\.downsampler", rf"downsamples.\1.downsamples.{blocks}"),
            (r"up_blocks\.(\d)\.upsampler", rf"upsamples.\1.upsamples.{blocks + 1}"),
        )
    else:
        levels = (
            ("down_blocks", "downsamples"),
            (r"upsamplers\.0", f"resnets.{blocks + 1}"),
            (
                r"up_blocks\.(\d)\.resnets\.(\d)",
                lambda m: f"upsamples.{int(m[1]) * (blocks + 2) + int(m[2])}",
            ),
        )
    inner = {"norm1": 0, "conv1": 2, "norm2": 3, "conv2": 6}
    return (
        *levels,
        *((rf"\.{name}\.", f".residual.{index}.") for name, index in inner.items()),
        (r"mid_block\.resnets\.(\d)", lambda match: f"middle.{2 * int(match[1])}"),
        ("mid_block.attentions.0", "middle.1"),
        *{
            "conv_shortcut": "shortcut",
            "conv_in": "conv1",
            "norm_out": "head.0",
            "conv_out": "head.2",
        }.items(),
        *{"post_quant_conv": "conv2", "quant_conv": "conv1"}.items(),
    )


def is_matrix(name, tensor):
    return tensor.ndim == 2 and "relative_attention_bias" not in name


def to_fp8(tensors, dtype, scale_suffix=None):
    """Returns what the file holds, and the values that it stands for."""
    stored, meant = dict(tensors), dict(tensors)
    for name, tensor in tensors.items():
        if scale_suffix is None:
            stored[name] = tensor.to(dtype)
            meant[name] = stored[name].float()
        elif is_matrix(name, tensor):
            scale = tensor.float().abs().max() / 400
            stored[name] = (tensor.float() / scale).to(dtype)
            stored[name.removesuffix(".weight") + scale_suffix] = scale
            meant[name] = stored[name].float() * scale
    return stored, meant


# Where the fp16 scales lie in a block of the types that the gguf package can only dequantise.
K_SCALES = {
    Type.Q2_K: (80, 82),
    Type.Q3_K: (108,),
    Type.Q4_K: (0, 2),
    Type.Q5_K: (0, 2),
    Type.Q6_K: (208,),
}
QUANTISED = (Type.Q8_0, Type.Q4_0, Type.Q4_1, Type.Q5_0, Type.Q5_1, *K_SCALES)


def random_blocks(shape, kind, deviation, rng):
    blocks = rng.integers(0, 256, (np.prod(shape) // 256, gguf.GGML_QUANT_SIZES[kind][1]), np.uint8)

    def with_scales(*scales):
        for place, scale in zip(K_SCALES[kind], scales, strict=False):
            blocks[:, place : place + 2] = np.array([scale], np.float16).view(np.uint8)
        return gguf.dequantize(blocks, kind)

    balance = with_scales(1, 0).mean() / -with_scales(0, 1).mean() if len(K_SCALES[kind]) > 1 else 0
    scale = deviation / with_scales(1, balance).std()
    with_scales(scale, scale * balance)
    return blocks.reshape(shape[0], -1)


def write_gguf(path, tensors, kinds, architecture="wan", rename=lambda name: name, describe=None):
    """Matrices take turns in `kinds` where their rows allow. Returns the values meant."""
    writer, meant, rng = gguf.GGUFWriter(path, architecture), {}, np.random.default_rng(0)
    if describe is not None:
        describe(writer)
    for name, tensor in tensors.items():
        values = tensor.float().numpy()
        kind = kinds[sum(is_matrix(*entry) for entry in meant.items()) % len(kinds)]
        if not is_matrix(name, tensor) or values.shape[1] % gguf.GGML_QUANT_SIZES[kind][0]:
            kind = Type.F32
        data = (
            random_blocks(values.shape, kind, values.std(), rng)
            if kind in K_SCALES
            else gguf.quantize(values, kind)
        )
        writer.add_tensor(rename(name), data, raw_dtype=kind)
        meant[name] = torch.from_numpy(gguf.dequantize(data, kind).reshape(values.shape).copy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return meant


def write_t5_gguf(path, tensors, kinds, tokenizer_json):
    pieces = json.loads(tokenizer_json.read_text(encoding="utf-8"))["model"]["vocab"]
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.T5ENCODER, 24)

    def describe(writer):
        writer.add_tokenizer_model("t5")
        writer.add_token_list([piece for piece, _ in pieces])
        writer.add_token_scores([score for _, score in pieces])
        writer.add_add_space_prefix(True)

    return write_gguf(
        path, tensors, kinds, "t5encoder", lambda name: names.get_name(name, [".weight"]), describe
    )


def save(tensors, path, metadata=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    save_file(tensors, path, metadata)
    return path


def with_tokenizer(tensors, folder):
    model = bytearray((folder / "tokenizer" / "spiece.model").read_bytes())
    return tensors | {"spiece_model": torch.frombuffer(model, dtype=torch.uint8)}
