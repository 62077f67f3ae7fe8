"""Adapters that PEFT and LyCORIS write, against the weights that they merge."""

import json
import shutil

import diffusers
import lycoris
import peft
import pytest
import torch
from diffusers.loaders.lora_conversion_utils import _convert_hunyuan_video_lora_to_diffusers
from reference.adapters import draw_lora, linear_layers_of
from reference.checkpoints import read_weights, write_tiny_model, write_weights
from reference.single_files import TRANSFORMER, renamed, save, to_fp8
from safetensors.torch import load_file
from support.program import Denoised, assert_refused, relative_error, run

SETTINGS = {"prompt": "a fox", "width": 32, "height": 32, "frames": 5, "steps": 2, "guidance": 1}
SETTINGS |= {"sparsity": "dense", "precision": "fp32"}
TARGETS = ["to_q", "to_v", "to_out.0", "net.2"]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_tiny_model(tmp_path_factory.mktemp("model"), 1, 2)


def transformer_of(model):
    torch.manual_seed(0)
    return diffusers.WanTransformer3DModel.from_pretrained(str(model / "transformer")).float()


def train(module):
    """Moves every parameter of an adapter, since half of them start at zero."""
    for parameter in module.parameters():
        if parameter.requires_grad:
            parameter.data += 0.08 * torch.randn_like(parameter)


def assert_gives(merged, model, adapter, tmp_path, device="cpu"):
    folder = shutil.copytree(model, tmp_path / "merged")
    write_weights(folder / "transformer", {n: t.contiguous() for n, t in merged.items()})
    settings = SETTINGS | {"device": device}
    ours = Denoised(tmp_path / "a", model=model, lora=adapter, **settings)
    expected = Denoised(tmp_path / "b", model=folder, **settings).latents
    assert relative_error(ours.latents, expected) < 2e-5
    assert (
        relative_error(Denoised(tmp_path / "c", model=model, **settings).latents, expected) > 2e-3
    )
    return ours.report


PEFT_CONFIGS = {
    "lora": peft.LoraConfig(r=4, lora_alpha=12, target_modules=TARGETS),
    "rslora": peft.LoraConfig(r=9, lora_alpha=2, use_rslora=True, target_modules=TARGETS),
    "patterns": peft.LoraConfig(
        r=4,
        lora_alpha=4,
        rank_pattern={"to_v": 2},
        alpha_pattern={r"blocks\.1\..*to_q": 16, "net.2": 1},
        target_modules=TARGETS,
    ),
    "bias": peft.LoraConfig(r=4, lora_alpha=2, lora_bias=True, target_modules=TARGETS),
    "dora": peft.LoraConfig(r=4, lora_alpha=8, use_dora=True, target_modules=TARGETS),
    "convolution": peft.LoraConfig(r=4, lora_alpha=8, target_modules=["patch_embedding"]),
    "loha": peft.LoHaConfig(r=4, alpha=8, target_modules=TARGETS),
    "lokr": peft.LoKrConfig(r=2, alpha=6, target_modules=TARGETS),
}


@pytest.mark.parametrize("kind", PEFT_CONFIGS)
def test_what_peft_saves_gives_what_it_merges(kind, model, device, tmp_path):
    adapted = peft.get_peft_model(transformer_of(model), PEFT_CONFIGS[kind])
    train(adapted)
    adapted.save_pretrained(tmp_path / "adapter")
    merged = adapted.merge_and_unload().state_dict()
    report = assert_gives(merged, model, tmp_path / "adapter", tmp_path, device)
    assert str(tmp_path / "adapter" / "adapter_config.json") in [f["path"] for f in report["files"]]


@pytest.mark.parametrize(
    "options",
    [
        {"algo": "lora"},
        {"algo": "lora", "dora_wd": True},
        {"algo": "lora", "dora_wd": True, "wd_on_output": False},
        {"algo": "loha"},
        {"algo": "loha", "dora_wd": True},
        {"algo": "lokr", "factor": 4},
        {"algo": "lokr", "decompose_both": True},
        {"algo": "lokr", "factor": 8, "full_matrix": True, "dora_wd": True},
    ],
    ids=lambda options: "-".join(map(str, options.values())),
)
def test_what_lycoris_saves_gives_what_it_trained(options, model, device, tmp_path):
    transformer = transformer_of(model)
    (tmp_path / "preset.toml").write_text('target_module = ["WanAttention", "FeedForward"]')
    network = lycoris.create_lycoris(
        transformer, 1.0, 3, 2, preset=str(tmp_path / "preset.toml"), **options
    )
    network.apply_to()
    train(network)
    network.save_weights(str(tmp_path / "a.safetensors"), torch.float32, None)
    # The weights that it trained with: its own merge applies LoHa's and LoKr's alpha twice.
    merged = transformer.double().state_dict()
    network.double()
    for name, (_, inputs) in linear_layers_of(model).items():
        layer, identity = transformer.get_submodule(name), torch.eye(inputs, dtype=torch.float64)
        merged[f"{name}.weight"] = (layer(identity) - layer(0 * identity)).detach().T
    merged = {name: tensor.float() for name, tensor in merged.items()}
    assert_gives(merged, model, tmp_path / "a.safetensors", tmp_path, device)


@pytest.mark.parametrize(
    ("keys", "metadata", "scale"),
    [
        (("lora_down", "lora_up"), {"ss_network_alpha": "6.0", "ss_network_dim": "3"}, 2),
        # A converter has multiplied alpha in, and kept the trainer's metadata.
        (("lora_A", "lora_B"), {"ss_network_alpha": "6.0", "ss_network_dim": "3"}, 1),
        (("lora_A", "lora_B"), {"lora_config": json.dumps({"r": 3, "lora_alpha": 1.5})}, 0.5),
        (("lora_A.default", "lora_B.default"), {"lora_alpha": "9"}, 3),
    ],
)
def test_alpha_counts_wherever_it_is_kept(keys, metadata, scale, model, tmp_path):
    layers, merged = linear_layers_of(model), read_weights(model / "transformer")
    lora = draw_lora(layers, 0, *keys)
    for layer in layers:
        down, up = (lora[f"{layer}.{key}.weight"] for key in keys)
        merged[f"{layer}.weight"] = merged[f"{layer}.weight"].float() + scale * up @ down
    tensors = renamed(lora, TRANSFORMER, "diffusion_model.")
    assert_gives(merged, model, save(tensors, tmp_path / "a.safetensors", metadata), tmp_path)


@pytest.mark.parametrize("trainer", ["diffusion-pipe", "musubi-tuner"])
def test_hunyuans_fused_layers_split_as_diffusers_splits_them(trainer, models, tmp_path):
    width, mlp = 512, 768
    layers = {
        "double_blocks.1.img_attn_qkv": (3 * width, width),
        "double_blocks.0.txt_attn_qkv": (3 * width, width),
        "double_blocks.0.img_attn_proj": (width, width),
        "double_blocks.1.txt_mlp.fc1": (mlp, width),
        "double_blocks.0.img_mod.linear": (6 * width, width),
        "single_blocks.1.linear2": (width, width + mlp),
        "single_blocks.0.modulation.linear": (3 * width, width),
    }
    lora = renamed(draw_lora(layers, 0), (), "transformer.")
    theirs = _convert_hunyuan_video_lora_to_diffusers(dict(lora))
    merged = read_weights(models["hunyuan"] / "transformer")
    for key in (key for key in theirs if "lora_A" in key):
        name = key.removeprefix("transformer.").replace("lora_A.", "")
        merged[name] = merged[name].float() + theirs[key.replace("lora_A", "lora_B")] @ theirs[key]
    # Diffusers can split this one only at the published width.
    single = draw_lora({"transformer.single_blocks.0.linear1": (3 * width + mlp, width)}, 0)
    down, up = single.values()
    parts = ("attn.to_q", "attn.to_k", "attn.to_v", "proj_mlp")
    for part, change in zip(parts, (up @ down).split([width] * 3 + [mlp]), strict=True):
        name = f"single_transformer_blocks.0.{part}.weight"
        merged[name] = merged[name].float() + change
    lora |= single
    if trainer == "musubi-tuner":
        rules = ((r"\.(?!lora_|weight)", "_"), ("^transformer", "lora_unet"))
        lora = renamed(lora, (*rules, ("lora_A", "lora_down"), ("lora_B", "lora_up")))
    assert_gives(merged, models["hunyuan"], save(lora, tmp_path / "a.safetensors"), tmp_path)


def test_a_dora_on_fp8_weights_measures_their_own_lengths(model, device, tmp_path):
    base = shutil.copytree(model, tmp_path / "base")
    stored, meant = to_fp8(read_weights(base / "transformer"), torch.float8_e4m3fn, ".weight_scale")
    write_weights(base / "transformer", meant)
    adapted = peft.get_peft_model(transformer_of(base), PEFT_CONFIGS["dora"])
    train(adapted)
    adapted.save_pretrained(tmp_path / "adapter")
    merged = {n: t.clone() for n, t in adapted.merge_and_unload().state_dict().items()}
    write_weights(base / "transformer", stored)
    assert_gives(merged, base, tmp_path / "adapter", tmp_path, device)


def test_only_the_image_layers_that_wan22_dropped_are_left_out(models, tmp_path):
    model = models["wan-a14b"]
    lora = renamed(draw_lora(linear_layers_of(model), 0), TRANSFORMER, "diffusion_model.")
    extra = renamed(lora, [(r"cross_attn\.([kv])\.", r"cross_attn.\1_img.")])
    extra = {name: tensor.clone() for name, tensor in extra.items()}
    extra["diffusion_model.img_emb.proj.0.diff_b"] = torch.ones(1280)
    plain, older = (
        Denoised(
            tmp_path, model=model, lora=save(tensors, tmp_path / "a"), device="cpu", **SETTINGS
        )
        for tensors in (lora, extra | lora)
    )
    assert (plain.latents == older.latents).all()
    assert "7 layers that this model has dropped" in older.report["warnings"][0]


def test_settings_that_cannot_be_followed_are_refused(model, tmp_path):
    peft.get_peft_model(transformer_of(model), PEFT_CONFIGS["dora"]).save_pretrained(tmp_path)
    file, config = tmp_path / "adapter_model.safetensors", tmp_path / "adapter_config.json"
    settings = json.loads(config.read_text())
    save({n: t.clone() for n, t in load_file(file).items() if "magnitude" not in n}, file)
    for change, words in (
        ({}, "no magnitudes"),
        ({"r": 8}, "other ranks"),
        ({"init_lora_weights": "pissa"}, "changes the model's own weights"),
    ):
        config.write_text(json.dumps(settings | change))
        result = run("generate", "--model", model, "--prompt", "a", "--lora", file, "--dry-run")
        assert_refused(result, words)
