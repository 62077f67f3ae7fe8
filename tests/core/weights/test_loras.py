import copy
import json
import shutil

import pytest
import torch
from reference.adapters import draw_lora, linear_layers_of
from reference.checkpoints import read_weights, write_tiny_model, write_weights
from reference.diffusers_run import run_diffusers
from reference.single_files import QUANTISED, TRANSFORMER, renamed, save, to_fp8, write_gguf
from support.program import (
    Denoised,
    Video,
    assert_agrees_in_fp32,
    assert_refused,
    cap_that_streams,
    relative_error,
    run,
)

SETTINGS = {
    "prompt": "a fox",
    "width": 64,
    "height": 64,
    "frames": 5,
    "steps": 4,
    "guidance": 3.0,
    "seed": 1,
}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_tiny_model(tmp_path_factory.mktemp("model"), 1, 2, "wan-a14b")


@pytest.fixture(scope="module")
def layers(model):
    return linear_layers_of(model)


def generate(model, tmp_path, *loras, **options):
    arguments = [word for lora in loras for word in ("--lora", lora)]
    return Video(
        tmp_path,
        *arguments,
        model=model,
        sparsity="dense",
        **{"device": "cpu"} | SETTINGS | options,
    )


def test_several_namings_and_strengths_agree_with_diffusers(model, layers, tmp_path):
    original = renamed(
        draw_lora(layers, 1, "lora_down", "lora_up", alpha=2.0), TRANSFORMER, "diffusion_model."
    )
    kohya = renamed(
        draw_lora(layers, 2, "lora_down", "lora_up", alpha=3), TRANSFORMER, "lora_unet_"
    )
    loras = {
        "diffusers": (renamed(draw_lora(layers, 0), (), "transformer."), 0.8, 0.3),
        "my: 风格": (original, -0.5, 1.0),
        "kohya": (renamed(kohya, [(r"\.(?!lora_|weight|alpha)", "_")]), 0.0, 1.2),
    }
    files = {
        name: save(tensors, tmp_path / f"{name}.safetensors")
        for name, (tensors, *_) in loras.items()
    }

    def add_loras(pipeline):
        names = [f"lora{index}" for index in range(len(loras))]
        for name, (tensors, *_) in zip(names, loras.values(), strict=True):
            for is_second in (False, True):
                pipeline.load_lora_weights(
                    copy.deepcopy(tensors), adapter_name=name, load_into_transformer_2=is_second
                )
        pipeline.transformer.set_adapters(names, [high for _, high, _ in loras.values()])
        pipeline.transformer_2.set_adapters(names, [low for _, _, low in loras.values()])

    video = generate(
        model, tmp_path, *(f"{files[name]}:{high},{low}" for name, (_, high, low) in loras.items())
    )
    assert_agrees_in_fp32(video, run_diffusers(model, SETTINGS, prepare=add_loras))
    assert relative_error(video.latents, generate(model, tmp_path).latents) > 0.1


def test_differences_change_weights_biases_and_modulations(model, tmp_path):
    """Diffusers drops some of these keys, so it gets the weights already changed."""
    torch.manual_seed(0)
    changes = {
        n: torch.randn(t.shape) * t.float().std() / 4
        for n, t in read_weights(model / "transformer").items()
    }
    endings = ((r"\.weight$", ".diff"), (r"\.bias$", ".diff_b"), (r"\.modulation$", ".diff_m"))
    file = save(
        renamed(changes, (*TRANSFORMER, *endings), "diffusion_model."),
        tmp_path / "a_high_noise.safetensors",
    )

    def change_first_expert(pipeline):
        for name, parameter in pipeline.transformer.named_parameters():
            parameter.data += 0.7 * changes[name]

    video = generate(model, tmp_path, f"{file}:0.7")
    (lora,) = video.report["request"]["loras"]
    assert (lora["file"], lora["strength"], lora["strength_2"]) == (file.name, 0.7, 0)
    assert_agrees_in_fp32(video, run_diffusers(model, SETTINGS, prepare=change_first_expert))


@pytest.mark.parametrize("form", ["fp8", "gguf"])
def test_a_quantised_base_takes_a_lora(model, layers, form, device, tmp_path):
    folder = shutil.copytree(model, tmp_path / "folder")
    tensors, lora = read_weights(folder / "transformer_2"), draw_lora(layers, 0)
    if form == "fp8":
        stored, meant = to_fp8(tensors, torch.float8_e4m3fn, ".scale_weight")
        save(stored, tmp_path / form)
    else:
        meant = write_gguf(tmp_path / form, tensors, QUANTISED)
    for layer in layers:
        meant[f"{layer}.weight"] += lora[f"{layer}.lora_B.weight"] @ lora[f"{layer}.lora_A.weight"]
    write_weights(folder / "transformer_2", meant)
    expected = generate(folder, tmp_path).latents
    file = save(lora, tmp_path / "lora.safetensors")
    limits = {"fp32": 1e-4} | ({} if device == "cpu" else {"bf16": 0.03, "fp8": 0.2})
    for precision, limit in limits.items():
        options = {"model_2": tmp_path / form, "device": device, "precision": precision, "ranks": 3}
        assert (
            relative_error(generate(model, tmp_path, f"{file}:0,1", **options).latents, expected)
            < limit
        )


@pytest.mark.parametrize("form", ["bf16", "fp8", "gguf"])
def test_streaming_keeps_a_lora_on_any_base(form, device, tmp_path):
    folder = write_tiny_model(tmp_path / "model", 1, 2, "wan-a14b", num_layers=12)
    tensors = read_weights(folder / "transformer_2")
    if form == "gguf":
        write_gguf(tmp_path / form, tensors, QUANTISED)
    else:
        save(
            to_fp8(tensors, torch.float8_e4m3fn, ".scale_weight")[0] if form == "fp8" else tensors,
            tmp_path / form,
        )
    lora = save(draw_lora(linear_layers_of(folder), 0), tmp_path / "lora.safetensors")
    settings = SETTINGS | {"model": folder, "model_2": tmp_path / form, "lora": lora}
    settings |= {"device": device, "precision": "fp32", "ranks": 2}
    roomy = Denoised(tmp_path, **settings)
    tight = Denoised(tmp_path, **settings, max_vram=cap_that_streams(tmp_path, **settings))
    assert tight.report["memory_plan"]["streamed_bytes"] > 0
    assert relative_error(tight.latents, roomy.latents) < 1e-5


def test_a_lora_of_another_family_applies_by_diffusers_names(tmp_path):
    model = write_tiny_model(tmp_path / "model", 1, 2, "cogvideox-2b")
    lora = renamed(
        draw_lora({"transformer_blocks.1.attn1.to_v": (128, 128)}, 0), (), "transformer."
    )
    settings = {"r": 3, "lora_alpha": 9, "target_modules": ["1.attn1.to_v"]}
    alpha = json.dumps(renamed(settings, (), "transformer."))
    file = save(
        lora, tmp_path / "lora.safetensors", {"format": "pt", "lora_adapter_metadata": alpha}
    )
    expected = run_diffusers(
        model, SETTINGS | {"frames": 9}, prepare=lambda p: p.load_lora_weights(file)
    )
    assert_agrees_in_fp32(generate(model, tmp_path, file, frames=9), expected)


def test_a_lora_applies_whole_or_is_refused(model, layers, tmp_path):
    def try_lora(tensors, strength=""):
        file = save(tensors, tmp_path / "lora.safetensors")
        return run(
            "generate",
            "--model",
            model,
            "--prompt",
            "a",
            "--dry-run",
            "--lora",
            f"{file}{strength}",
        )

    first = "blocks.0.attn1.to_q"
    for strays, words in (
        ({"blocks.9.norm2.diff": torch.ones(256)}, ("1 of its", "a layer that it lacks")),
        ({"patch_embedding.diff": torch.ones(256, 36, 1, 2, 2)}, ("has shape",)),
        ({f"{first}.oft_blocks": torch.ones(4, 4)}, ("OFT",)),
        ({f"{first}.gate": torch.ones(4)}, ("no part of a LoRA",)),
        ({f"{first}.lokr_w1": torch.ones(4, 4)}, ("does not go with",)),
        ({f"{first}.lora_A.weight": torch.full((3, 256), torch.nan)}, ("not finite",)),
        ({f"{first}.lora_A.weight": torch.ones(5, 256)}, ("do not fit each other",)),
        ({"proj_out.lora_A.weight": torch.ones(3, 256)}, ("incomplete",)),
        ({"lora_te_layer.lora_down.weight": torch.ones(3, 8)}, ("text encoder",)),
    ):
        assert_refused(try_lora(draw_lora(layers, 0) | strays), *words)
    one_bias_fits = draw_lora(dict.fromkeys(layers, (64, 64)), 0) | {
        "proj_out.diff_b": torch.ones(64)
    }
    result = try_lora(one_bias_fits)
    assert_refused(result, f"{2 * len(layers)} of its {2 * len(layers) + 1} keys")
    assert len(result.stderr) < 500
    assert_refused(try_lora(draw_lora(dict.fromkeys(layers, (64, 64)), 0)), "for another model")
    assert_refused(try_lora(read_weights(model / "vae")), "not a LoRA")
    for strength in (":strong", ":1,2,3", ":"):
        assert_refused(try_lora(draw_lora(layers, 0), strength), "a strength goes after a colon")
    assert_refused(try_lora(draw_lora(layers, 0), ":nan"), "the strength")
