"""A tiny model's parts, where ComfyUI keeps them."""

from reference.checkpoints import read_weights
from reference.single_files import renamed, save, vae_rules, with_tokenizer


def lay_out_comfyui(folder, models, is_residual=False):
    """All but the transformer, among files that must be passed over."""
    vae = renamed(read_weights(folder / "vae"), vae_rules(1, is_residual))
    save(vae, models / "vae" / "wan" / "one.safetensors")
    encoder = read_weights(folder / "text_encoder")
    save(with_tokenizer(encoder, folder), models / "text_encoders" / "two.safetensors")
    plain_t5 = {
        name: t.double() for name, t in encoder.items() if "1.layer.0.SelfAttention.rel" not in name
    }
    save(plain_t5, models / "text_encoders" / "umt5 by name only.safetensors")
    (models / "vae" / "cut short.safetensors").write_bytes(b"\xff" * 8 + b"{")
    (models / "diffusion_models").mkdir()
    return models / "diffusion_models"
