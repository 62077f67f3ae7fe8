"""The published models: each part's class, its config, and what a tiny copy of it changes."""

from dataclasses import dataclass, field, replace

from reference import vocabularies


@dataclass(frozen=True)
class Part:
    name: str
    config: dict
    tiny: dict = field(default_factory=dict)

    def but(self, tiny=None, **config):
        return replace(self, config=self.config | config, tiny=self.tiny | (tiny or {}))


@dataclass(frozen=True)
class Family:
    index: dict
    scheduler: Part
    parts: dict
    tokenizers: dict
    # How far Diffusers in bf16 lands from fp32 on such a model: the latents, and the frames in dB.
    drift: tuple
    # What test_families.py makes with it: width, height, frames, and whether from an image.
    clips: tuple = ()


T5_SIZES = {"d_model": 4096, "d_kv": 64, "d_ff": 10240, "num_heads": 64, "num_layers": 24}
T5 = Part(
    "T5EncoderModel",
    T5_SIZES | {"model_type": "t5", "feed_forward_proj": "gated-gelu", "vocab_size": 32128},
    {"d_model": 32, "d_ff": 64, "num_heads": 2, "num_layers": 2},
)
UMT5 = replace(T5.but(model_type="umt5", vocab_size=256384), name="UMT5EncoderModel")
TINY_CLIP = {"intermediate_size": 48, "num_hidden_layers": 3, "num_attention_heads": 2}
CLIP_VISION = Part(
    "CLIPVisionModelWithProjection",
    {"hidden_act": "gelu", "hidden_size": 1280, "intermediate_size": 5120, "patch_size": 14}
    | {"num_attention_heads": 16, "num_hidden_layers": 32, "projection_dim": 1024},
    TINY_CLIP | {"hidden_size": 160, "projection_dim": 16},
)
CLIP_TEXT = Part(
    "CLIPTextModel",
    {"hidden_size": 768, "intermediate_size": 3072, "num_attention_heads": 12}
    | {"num_hidden_layers": 12, "vocab_size": 49408, "bos_token_id": 0, "eos_token_id": 2},
    TINY_CLIP | {"hidden_size": 128},
)
LLAMA = Part(
    "LlamaModel",
    {"hidden_size": 4096, "intermediate_size": 14336, "num_hidden_layers": 32, "head_dim": 128}
    | {"num_attention_heads": 32, "num_key_value_heads": 8, "vocab_size": 128320}
    | {"rms_norm_eps": 1e-5, "rope_theta": 500000.0},
    {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 4}
    | {"num_attention_heads": 4, "num_key_value_heads": 2},
)
WAN = Part(
    "WanTransformer3DModel",
    {"num_attention_heads": 40, "num_layers": 40, "ffn_dim": 13824},
    {"num_layers": 3, "text_dim": 32, "ffn_dim": 256, "freq_dim": 64},
)
WAN_VAE = Part(
    "AutoencoderKLWan", {}, {"base_dim": 8, "dim_mult": [1, 1, 2, 2], "num_res_blocks": 1}
)
WAN_22_VAE = WAN_VAE.but(
    {"decoder_base_dim": 16},
    **{"base_dim": 160, "decoder_base_dim": 256, "z_dim": 48, "is_residual": True, "patch_size": 2},
    **{"in_channels": 12, "out_channels": 12, "scale_factor_spatial": 16},
    **{
        "latents_mean": [i / 100 for i in range(48)],
        "latents_std": [0.5 + i / 64 for i in range(48)],
    },
)
UNIPC = Part(
    "UniPCMultistepScheduler",
    {"prediction_type": "flow_prediction", "use_flow_sigmas": True, "flow_shift": 3.0},
)
DDIM = Part(
    "CogVideoXDDIMScheduler",
    {"prediction_type": "v_prediction", "timestep_spacing": "trailing", "clip_sample": False}
    | {"rescale_betas_zero_snr": True},
)
TINY_VAE = {"block_out_channels": [8, 16, 16, 24], "layers_per_block": 1, "norm_num_groups": 4}
COG = Part(
    "CogVideoXTransformer3DModel", {}, {"num_layers": 2, "text_embed_dim": 32, "time_embed_dim": 32}
)
HUNYUAN = Part(
    "HunyuanVideoTransformer3DModel",
    {},
    {"num_layers": 2, "num_single_layers": 2, "mlp_ratio": 1.5}
    | {"text_embed_dim": 32, "pooled_projection_dim": 128},
)


def wan(transformer, drift, index=None, clips=(), **parts):
    parts = {"transformer": transformer, "vae": WAN_VAE, "text_encoder": UMT5} | parts
    index = {"_class_name": "WanPipeline"} | (index or {})
    return Family(index, UNIPC, parts, {"tokenizer": vocabularies.write_umt5}, drift, clips)


def cogvideox(transformer, shift, scaling, drift, size):
    vae = Part("AutoencoderKLCogVideoX", {"scaling_factor": scaling}, TINY_VAE)
    return Family(
        {"_class_name": "CogVideoXPipeline"},
        DDIM.but(snr_shift_scale=shift),
        {"transformer": transformer, "vae": vae, "text_encoder": T5},
        {"tokenizer": vocabularies.write_t5},
        drift,
        ((*size, False),),
    )


FROM_IMAGE = {"_class_name": "WanImageToVideoPipeline"}
WAN_I2V = WAN.but(in_channels=36)
FAMILIES = {
    "wan-1.3b": wan(WAN.but(num_attention_heads=12, num_layers=30, ffn_dim=8960), (0.014, 47.7)),
    "wan-14b": wan(WAN, (0.014, 47.7)),
    "wan-a14b": wan(
        WAN, (0.011, 47.9), {"boundary_ratio": 0.875}, ((144, 112, 17, False),), transformer_2=WAN
    ),
    "wan-a14b-i2v": wan(
        WAN_I2V,
        (0.011, 47.9),
        FROM_IMAGE | {"boundary_ratio": 0.9},
        ((144, 112, 17, True),),
        transformer_2=WAN_I2V,
    ),
    "wan-i2v": wan(
        WAN_I2V.but({"image_dim": 160}, image_dim=1280, added_kv_proj_dim=5120),
        (0.014, 48.6),
        FROM_IMAGE,
        ((144, 112, 17, True),),
        image_encoder=CLIP_VISION,
    ),
    "wan-5b": wan(
        WAN.but(
            num_attention_heads=24, num_layers=30, ffn_dim=14336, in_channels=48, out_channels=48
        ),
        (0.019, 49.6),
        {"expand_timesteps": True},
        ((224, 160, 21, False), (288, 256, 13, True)),
        vae=WAN_22_VAE,
    ),
    "hunyuan": Family(
        {"_class_name": "HunyuanVideoPipeline"},
        Part("FlowMatchEulerDiscreteScheduler", {"shift": 7.0}),
        {"transformer": HUNYUAN, "text_encoder": LLAMA, "text_encoder_2": CLIP_TEXT}
        | {"vae": Part("AutoencoderKLHunyuanVideo", {}, TINY_VAE)},
        {"tokenizer": vocabularies.write_llama, "tokenizer_2": vocabularies.write_clip},
        (0.027, 47.4),
        ((112, 80, 29, False),),
    ),
    "cogvideox-2b": cogvideox(COG, 3.0, 1.15258426, (0.034, 44.4), (112, 80, 25)),
    "cogvideox-5b": cogvideox(
        COG.but(num_attention_heads=48, num_layers=42, use_rotary_positional_embeddings=True),
        1.0,
        0.7,
        (0.019, 48.9),
        (80, 112, 25),
    ),
}
