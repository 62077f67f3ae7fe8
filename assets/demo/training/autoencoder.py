"""Trains the demo model's VAE.

Diffusers runs this network one latent frame at a time, which is too slow to train. The functions
here compute the same values for a whole clip at once, on Diffusers' own modules.
"""

import random
from typing import Any

import torch
from clips import Clips, Format
from diffusers import AutoencoderKLWan
from fitting import fit
from prompts import draw_scene
from torch import Tensor
from torch.nn import functional

# Small frames are dense in edges; large and long ones teach the far interior.
FORMATS = (
    Format(16, 96, 96, 9),
    Format(8, 128, 128, 9),
    Format(4, 96, 96, 37),
    Format(2, 256, 256, 13),
)


def make_vae() -> Any:
    return AutoencoderKLWan(
        base_dim=8,
        decoder_base_dim=16,
        dim_mult=[1, 2, 3, 3],
        num_res_blocks=1,
        latents_mean=[0.0] * 16,
        latents_std=[1.0] * 16,
    )


@torch.compile(dynamic=True)
def activate_rows(rows: Tensor, gamma: Tensor) -> Tensor:
    values = rows.float()
    values = values * torch.rsqrt(values.square().mean(dim=1, keepdim=True) + 1e-12)
    return functional.silu(values * gamma).to(rows.dtype)


def activate(norm: Any, x: Tensor) -> Tensor:
    pixels = x.permute(0, 2, 3, 4, 1)
    rows = activate_rows(pixels.reshape(-1, x.shape[1]), norm.gamma.flatten())
    return rows.view(pixels.shape).permute(0, 4, 1, 2, 3)


def residual(block: Any, x: Tensor) -> Tensor:
    inner = block.conv1(activate(block.norm1, x))
    return block.conv_shortcut(x) + block.conv2(activate(block.norm2, inner))


def middle(block: Any, x: Tensor) -> Tensor:
    return residual(block.resnets[1], block.attentions[0](residual(block.resnets[0], x)))


def per_frame(layers: Any, x: Tensor) -> Tensor:
    frames = x.transpose(1, 2).flatten(0, 1).contiguous(memory_format=torch.channels_last)
    return layers(frames).unflatten(0, (x.shape[0], -1)).transpose(1, 2)


def decode(vae: Any, latents: Tensor) -> Tensor:
    decoder = vae.decoder
    x = middle(decoder.mid_block, decoder.conv_in(vae.post_quant_conv(latents)))
    for block in decoder.up_blocks:
        for resnet in block.resnets:
            x = residual(resnet, x)
        for upsampler in block.upsamplers or ():
            if upsampler.mode == "upsample3d":
                pairs = upsampler.time_conv(x[:, :, 1:]).unflatten(1, (2, -1))
                x = torch.cat([x[:, :, :1], pairs.permute(0, 2, 3, 1, 4, 5).flatten(2, 3)], dim=2)
            x = per_frame(upsampler.resample, x)
    return decoder.conv_out(activate(decoder.norm_out, x))


def encode(vae: Any, pixels: Tensor) -> Tensor:
    encoder = vae.encoder
    x = encoder.conv_in(pixels)
    for block in encoder.down_blocks:
        if not hasattr(block, "resample"):
            x = residual(block, x)
            continue
        x = per_frame(block.resample, x)
        if block.mode == "downsample3d":
            x = torch.cat([x[:, :, :1], block.time_conv(x)], dim=2)
    x = encoder.conv_out(activate(encoder.norm_out, middle(encoder.mid_block, x)))
    return vae.quant_conv(x)[:, :16]


def disturb(latents: Tensor) -> Tensor:
    """Errors like the transformer's own, so that the decoder learns to paint over them."""
    batch, channels, frames, rows, columns = latents.shape
    level = torch.rand(batch, 1, 1, 1, 1, device=latents.device)
    coarse = torch.randn(batch, channels, frames, rows // 2, columns // 2, device=latents.device)
    patches = functional.interpolate(coarse, scale_factor=(1, 2, 2))
    tint = torch.randn(batch, channels, frames, 1, 1, device=latents.device)
    gain = 1 + 0.06 * torch.randn_like(level)
    return gain * latents + level * (0.1 * torch.randn_like(latents) + 0.04 * patches + 0.03 * tint)


def train_vae(vae: Any, device: str, seconds: float) -> None:
    rng = random.Random(1)
    vae.to(device)
    for weight in vae.parameters():
        if weight.ndim == 5:
            weight.data = weight.data.contiguous(memory_format=torch.channels_last_3d)

    def draw(form: Format) -> Clips:
        return Clips([draw_scene(rng) for _ in range(form.batch)], form, device, spread=0.9)

    def decoder_loss(step: int, _: float) -> Tensor:
        clips = draw(FORMATS[step % len(FORMATS)])
        with torch.autocast(device, torch.bfloat16):
            error = decode(vae, disturb(clips.latents())) - clips.pixels()
        return error.abs().mean() + 2 * error.square().mean()

    def encoder_loss(_: int, __: float) -> Tensor:
        clips = draw(FORMATS[0])
        with torch.autocast(device, torch.bfloat16):
            return (encode(vae, clips.pixels()) - clips.latents()).square().mean()

    for name, parts, loss, share in (
        ("decoder", (vae.decoder, vae.post_quant_conv), decoder_loss, 0.9),
        ("encoder", (vae.encoder, vae.quant_conv), encoder_loss, 0.1),
    ):
        named = [pair for part in parts for pair in part.named_parameters()]
        hidden = {n: w for n, w in named if "block" in n and n.endswith("weight")}
        others = [w for n, w in named if n not in hidden]
        fit(name, list(hidden.values()), others, loss, share * seconds, rate=2e-3)

    # The code is deterministic, so the posterior's variance is all but zero.
    vae.quant_conv.weight.data[16:] = 0
    vae.quant_conv.bias.data[16:] = -20
