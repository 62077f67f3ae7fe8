"""Trains the demo model's transformer and text encoder together, by flow matching."""

import random
from typing import Any

import torch
from clips import Clips, Format
from diffusers import WanTransformer3DModel
from fitting import fit
from prompts import Scene, draw_scene, make_tokenizer
from tokenizers import Tokenizer
from torch import Tensor
from torch.nn import functional
from transformers import UMT5Config, UMT5EncoderModel

HEADS = 4
TEXT_WIDTH = 64
TEXT_ROWS = 512  # what the pipeline pads a prompt to
TRAINED_TEXT_ROWS = 32
ROLE_CHANNELS = 12  # of a word's state, raised where it names the background
FLOW_SHIFT = 8.0
PURE_NOISE_SHARE = 0.12
DEFAULT = Format(32, 256, 256, 33)
EARLY_FORMATS = (
    Format(96, 192, 192, 17),
    Format(48, 192, 192, 33),
    Format(64, 256, 256, 17),
    DEFAULT,
)
LATE_FORMATS = (
    *(DEFAULT, Format(96, 192, 192, 17), DEFAULT, Format(32, 320, 192, 33)),
    *(DEFAULT, Format(40, 192, 320, 25), DEFAULT, Format(16, 256, 256, 49)),
    *(DEFAULT, Format(16, 384, 256, 33), DEFAULT, Format(32, 320, 320, 17)),
)


def sharpen_positions(encoder: Any) -> None:
    """Start each head on one neighbouring word. From flat biases, word order is never learnt."""
    next_word, last_word, word_before_last = 17, 1, 2  # T5's buckets of relative position
    buckets = ((next_word, last_word), (next_word, word_before_last))
    for block, of_heads in zip(encoder.encoder.block, buckets, strict=True):
        block.layer[0].SelfAttention.relative_attention_bias.weight.data[of_heads, (0, 1)] = 6.0


def make_text_encoder() -> Any:
    config = UMT5Config(
        vocab_size=make_tokenizer().get_vocab_size(),
        d_model=TEXT_WIDTH,
        d_kv=32,
        d_ff=96,
        num_layers=2,
        num_heads=2,
        dropout_rate=0.0,
        feed_forward_proj="gated-gelu",
    )
    encoder = UMT5EncoderModel(config)
    sharpen_positions(encoder)
    return encoder


def make_transformer() -> Any:
    model = WanTransformer3DModel(
        num_attention_heads=HEADS,
        attention_head_dim=64,
        text_dim=TEXT_WIDTH,
        freq_dim=128,
        ffn_dim=512,
        num_layers=5,
    )
    for block in model.blocks:
        # Sharp logits from the start: a prompt's words compete with some 500 rows of padding.
        for attention in (block.attn1, block.attn2):
            attention.norm_q.weight.data.fill_(1.4)
            attention.norm_k.weight.data.fill_(1.4)
        block.scale_shift_table.data[:, (2, 5)] += 0.3
    return model


def rotate(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    even, odd = x.unflatten(-1, (-1, 2)).unbind(-1)
    return torch.stack([even * cos - odd * sin, even * sin + odd * cos], dim=-1).flatten(-2)


def attend(
    attention: Any,
    x: Tensor,
    source: Tensor,
    turn: tuple[Tensor, Tensor] | None,
    bias: Tensor | None,
) -> Tensor:
    q = attention.norm_q(attention.to_q(x).float()).unflatten(-1, (HEADS, -1))
    k = attention.norm_k(attention.to_k(source).float()).unflatten(-1, (HEADS, -1))
    v = attention.to_v(source).unflatten(-1, (HEADS, -1))
    if turn is not None:
        q, k = rotate(q, *turn), rotate(k, *turn)
    q, k, v = (part.to(v.dtype).transpose(1, 2) for part in (q, k, v))
    mixed = functional.scaled_dot_product_attention(q, k, v, attn_mask=bias)
    return attention.to_out[0](mixed.transpose(1, 2).flatten(2))


@torch.compile(dynamic=True)
def run_block(
    block: Any, x: Tensor, text: Tensor, bias: Tensor, time: Tensor, cos: Tensor, sin: Tensor
) -> Tensor:
    shift, scale, gate, mlp_shift, mlp_scale, mlp_gate = (block.scale_shift_table + time).split(
        1, 1
    )
    normed = block.norm1(x) * (1 + scale) + shift
    x = x + gate * attend(block.attn1, normed, normed, (cos, sin), None)
    x = x + attend(block.attn2, block.norm2(x), text, None, bias)
    return x + mlp_gate * block.ffn(block.norm3(x) * (1 + mlp_scale) + mlp_shift)


def predict(model: Any, latents: Tensor, timestep: Tensor, text: Tensor, lengths: Tensor) -> Tensor:
    """Diffusers' forward pass, with the identical padding rows folded into a few weighted ones."""
    batch, _, frames, rows, columns = latents.shape
    padding = torch.arange(text.shape[1], device=text.device) >= lengths[:, None]
    copies = (TEXT_ROWS - lengths) / (text.shape[1] - lengths)
    bias = (padding * copies.log()[:, None])[:, None, None].bfloat16()
    embedding, time, text, _ = model.condition_embedder(timestep, text * ~padding[..., None])
    cos, sin = (table[..., ::2].float().contiguous() for table in model.rope(latents))
    patches = latents.view(batch, 16, frames, rows // 2, 2, columns // 2, 2)
    patches = patches.permute(0, 2, 3, 5, 1, 4, 6).flatten(4).flatten(1, 3)
    # The noise passes through to the output, so both ends need more than bf16's precision.
    with torch.autocast(latents.device.type, enabled=False):
        x = patches @ model.patch_embedding.weight.flatten(1).T + model.patch_embedding.bias
    for block in model.blocks:
        x = run_block(block, x, text, bias, time.unflatten(1, (6, -1)).float(), cos, sin)
    with torch.autocast(latents.device.type, enabled=False):
        shift, scale = (model.scale_shift_table + embedding[:, None].float()).split(1, 1)
        x = model.proj_out(model.norm_out(x) * (1 + scale) + shift)
    x = x.view(batch, frames, rows // 2, columns // 2, 2, 2, 16)
    return x.permute(0, 6, 1, 2, 4, 3, 5).reshape(latents.shape)


def role_loss(text: Tensor, ids: Tensor, scenes: list[Scene], tokenizer: Tokenizer) -> Tensor:
    """Taught by the video alone, the encoder confuses the shape's colour with the background's."""
    words = [[tokenizer.token_to_id(f"▁{c}") for c in (s.colour, s.background)] for s in scenes]
    has_role = ids[..., None] == torch.tensor(words).to(ids.device, non_blocking=True)[:, None]
    marks = text[..., :ROLE_CHANNELS].mean(dim=-1)
    misses = torch.stack([marks, marks - 1.5], dim=-1).square()
    return (misses * has_role).sum() / len(scenes)


def train_denoiser(model: Any, text_encoder: Any, device: str, seconds: float) -> None:
    rng = random.Random(2)
    tokenizer = make_tokenizer()
    tokenizer.enable_padding(length=TRAINED_TEXT_ROWS)
    tokenizer.enable_truncation(TRAINED_TEXT_ROWS - 1)
    model.to(device)
    text_encoder.to(device)

    def loss_at(step: int, progress: float) -> Tensor:
        formats = EARLY_FORMATS if progress < 0.4 else LATE_FORMATS
        form = formats[step % len(formats)]
        scenes = [draw_scene(rng) for _ in range(form.batch)]
        ids = torch.tensor([tokenizer.encode(scene.prompt).ids for scene in scenes])
        ids = ids.to(device, non_blocking=True)
        clean = Clips(scenes, form, device, spread=0.25).latents()
        even = (torch.arange(form.batch, device=device) + rng.random()) / form.batch
        # Any less noise gives the background away, so only here must the prompt be read for it.
        even = (even / (1 - PURE_NOISE_SHARE)).clamp(max=0.999)
        # One shape fills many latents, so the layout is settled while the noise is still strong.
        sigma = FLOW_SHIFT * even / (1 + (FLOW_SHIFT - 1) * even)
        noise = torch.randn_like(clean)
        noisy = torch.lerp(clean, noise, sigma.view(-1, 1, 1, 1, 1))
        text = text_encoder(ids, attention_mask=ids != 0).last_hidden_state
        with torch.autocast(device, torch.bfloat16):
            velocity = predict(model, noisy, (1000 * sigma).floor(), text, (ids != 0).sum(1))
        errors = (velocity - (noise - clean)).square().mean(dim=(1, 2, 3, 4))
        # The root keeps the large errors at pure noise, which no model can remove, from drowning
        # the small ones that decide how clean an edge is.
        flow_loss = (errors + 1e-4).sqrt().mean()
        return flow_loss + role_loss(text, ids, scenes, tokenizer)

    named = dict(model.named_parameters())
    hidden = {n: w for n, w in named.items() if n.startswith("blocks") and w.ndim == 2}
    others = [w for n, w in named.items() if n not in hidden]
    others += text_encoder.parameters()
    fit("transformer", list(hidden.values()), others, loss_at, seconds, rate=2e-3)
