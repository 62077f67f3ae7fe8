import json
import shutil
from functools import partial

import numpy as np
import pytest
import torch
from diffusers.loaders.single_file_utils import convert_wan_transformer_to_diffusers
from reference.checkpoints import read_weights, write_tiny_model, write_weights
from reference.comfyui import lay_out_comfyui
from reference.pictures import draw_picture
from reference.single_files import (
    QUANTISED,
    T5_OF_WAN,
    TRANSFORMER,
    Type,
    renamed,
    save,
    to_fp8,
    vae_rules,
    with_tokenizer,
    write_gguf,
    write_t5_gguf,
)
from support.program import Denoised, Video, assert_refused, relative_error, run, run_json

SETTINGS = {
    "prompt": "A red fox 🎬 in 清晨的山谷",
    "width": 64,
    "height": 64,
    "frames": 5,
    "steps": 4,
}
E4M3, E5M2 = torch.float8_e4m3fn, torch.float8_e5m2


@pytest.fixture(scope="module")
def intact(tmp_path_factory):
    return write_tiny_model(tmp_path_factory.mktemp("model"), seed=1, heads=2)


@pytest.fixture
def folder(intact, tmp_path):
    return shutil.copytree(intact, tmp_path / "folder")


@pytest.fixture
def transformers(folder, tmp_path):
    return lay_out_comfyui(folder, tmp_path / "Comfy 模型 🎬" / "models")


def assert_same_video(tmp_path, folder, model, *arguments, **settings):
    ours = Video(tmp_path / "a", *arguments, model=model, **SETTINGS | settings)
    expected = Video(tmp_path / "b", model=folder, **SETTINGS | settings)
    assert np.array_equal(ours.latents, expected.latents)
    assert np.array_equal(ours.frames, expected.frames)
    return ours.report, expected.report


def test_the_tests_original_names_are_those_that_diffusers_converts(tmp_path):
    tensors = read_weights(write_tiny_model(tmp_path, 1, 1, "wan-i2v") / "transformer")
    assert (
        convert_wan_transformer_to_diffusers(renamed(tensors, TRANSFORMER)).keys() == tensors.keys()
    )


@pytest.mark.parametrize(
    ("rules", "prefix"), [(TRANSFORMER, ""), (TRANSFORMER, "model.diffusion_model."), ((), "")]
)
def test_any_naming_gives_the_folders_result(folder, transformers, rules, prefix, tmp_path):
    file = save(
        renamed(read_weights(folder / "transformer"), rules, prefix), transformers / "some.ckpt"
    )
    assert_same_video(tmp_path, folder, file)


@pytest.mark.parametrize(
    ("dtype", "suffix", "marker", "metadata"),
    [
        (E4M3, None, {}, None),
        (E5M2, None, {}, None),
        (E4M3, ".scale_weight", {"scaled_fp8": torch.zeros(2).to(E4M3)}, None),
        (
            E4M3,
            ".weight_scale",
            {},
            {"_quantization_metadata": json.dumps({"format_version": "1.0"})},
        ),
    ],
)
def test_fp8_equals_its_dequantised_weights(
    folder, transformers, dtype, suffix, marker, metadata, device, tmp_path
):
    stored, meant = to_fp8(read_weights(folder / "transformer"), dtype, suffix)
    write_weights(folder / "transformer", meant)
    file = save(renamed(stored, TRANSFORMER) | marker, transformers / "fp8.safetensors", metadata)
    stored, meant = to_fp8(read_weights(folder / "text_encoder"), dtype, suffix)
    write_weights(folder / "text_encoder", meant)
    save(
        with_tokenizer(stored | marker, folder),
        transformers.parent / "text_encoders" / "two.safetensors",
    )
    assert_same_video(tmp_path, folder, file, device=device)


@pytest.mark.parametrize(
    "kinds", [(Type.F16, Type.BF16), QUANTISED, QUANTISED[::-1]], ids=["plain", "a", "b"]
)
def test_gguf_equals_its_dequantised_weights(folder, transformers, kinds, device, tmp_path):
    def rename(name):
        return next(iter(renamed({name: None}, TRANSFORMER)))

    meant = write_gguf(
        transformers / "q.gguf", read_weights(folder / "transformer"), kinds, rename=rename
    )
    write_weights(folder / "transformer", meant)
    encoder, rules = tmp_path / "t5.gguf", folder / "tokenizer" / "tokenizer.json"
    write_weights(
        folder / "text_encoder",
        write_t5_gguf(encoder, read_weights(folder / "text_encoder"), kinds, rules),
    )
    options = {"device": device, "ranks": 3, "strategy": "sparsp", "frames": 49}
    ours, whole = assert_same_video(
        tmp_path, folder, transformers / "q.gguf", "--text-encoder", encoder, **options
    )
    if Type.Q4_K in kinds:
        values = sum(tensor.numel() for tensor in meant.values())
        assert whole["peak_memory_bytes"][0] - ours["peak_memory_bytes"][0] > values


def test_an_fp8_file_feeds_fp8_products(folder, transformers, gpu, tmp_path):
    stored, _ = to_fp8(read_weights(folder / "transformer"), E4M3, ".scale_weight")
    file = save(stored, transformers / "fp8.safetensors")
    narrow, wide = (
        Denoised(tmp_path, model=file, device=gpu, precision=p, **SETTINGS) for p in ("fp8", "bf16")
    )
    assert 0 < relative_error(narrow.latents, wide.latents) < 0.2


def test_the_original_text_encoder_needs_a_tokenizer(folder, transformers, tmp_path):
    file = save(read_weights(folder / "transformer"), transformers / "a.safetensors")
    encoder = save(
        renamed(read_weights(folder / "text_encoder"), T5_OF_WAN), tmp_path / "t5.safetensors"
    )
    # Another copy of the encoder would lend it its own.
    shutil.rmtree(transformers.parent / "text_encoders")
    assert "--tokenizer" in run_json("inspect", file, "--text-encoder", encoder)["missing"]
    assert_same_video(
        tmp_path, folder, file, "--text-encoder", encoder, "--tokenizer", folder / "tokenizer"
    )


def test_a_file_takes_the_other_parts_of_a_diffusers_folder(folder, tmp_path):
    file = save(read_weights(folder / "transformer"), folder / "mine" / "a.safetensors")
    assert_same_video(tmp_path, folder, file)


def test_one_file_may_hold_all_parts(folder, tmp_path):
    tensors = renamed(read_weights(folder / "transformer"), TRANSFORMER, "model.diffusion_model.")
    tensors |= renamed(read_weights(folder / "vae"), vae_rules(1, False), "vae.")
    tensors |= renamed(
        read_weights(folder / "text_encoder"), (), "text_encoders.umt5xxl.transformer."
    )
    tensors |= renamed(with_tokenizer({}, folder), (), "text_encoders.")
    assert_same_video(tmp_path, folder, save(tensors, tmp_path / "all.safetensors"))


@pytest.mark.parametrize(
    ("family", "names"),
    [
        ("wan-a14b", ("t2v_high_noise_14B", "t2v_low_noise_14B")),
        ("wan-a14b-i2v", ("HighNoise/I2V-A14B-HighNoise", "LowNoise/I2V-A14B-LowNoise")),
        ("wan-i2v", ("slow highway",)),
    ],
)
def test_a_comfyui_folder_is_enough(family, names, tmp_path):
    folder = write_tiny_model(tmp_path / "folder", 2, 1, family)
    transformers = lay_out_comfyui(folder, tmp_path / "models")
    for part, name in zip(("transformer", "transformer_2"), names, strict=False):
        file = save(
            renamed(read_weights(folder / part), TRANSFORMER), transformers / f"{name}.safetensors"
        )
    if family == "wan-i2v":
        save(
            read_weights(folder / "image_encoder"),
            tmp_path / "models" / "clip_vision" / "h.safetensors",
        )
    draw_picture(64, 64).save(tmp_path / "start.png")
    image = {"image": tmp_path / "start.png"} if "i2v" in family else {}
    for model in (tmp_path / "models", file):
        assert_same_video(tmp_path, folder, model, **image)


def test_the_5b_is_told_by_its_tensors(tmp_path):
    folder = write_tiny_model(tmp_path / "folder", 2, 1, "wan-5b")
    file = lay_out_comfyui(folder, tmp_path / "models", is_residual=True) / "a.safetensors"
    save(renamed(read_weights(folder / "transformer"), TRANSFORMER), file)
    # A single file stands for the published statistics, as a config without any does.
    config = json.loads((folder / "vae" / "config.json").read_text())
    (folder / "vae" / "config.json").write_text(
        json.dumps(config | {"latents_mean": None, "latents_std": None})
    )
    draw_picture(64, 64).save(tmp_path / "start.png")
    assert_same_video(tmp_path, folder, file, image=tmp_path / "start.png", shift=5)


def test_inspect_says_what_a_file_is_and_all_that_it_lacks(folder, transformers, tmp_path):
    tensors = renamed(to_fp8(read_weights(folder / "transformer"), E4M3)[0], TRANSFORMER)
    lonely = run_json("inspect", save(tensors, tmp_path / "alone" / "a_high_noise.safetensors"))
    assert (lonely["contents"], lonely["types"]) == (
        "a Wan2.1 or Wan2.2 text-to-video transformer",
        ["F8_E4M3"],
    )
    assert all(
        words in lonely["missing"] for words in ("low-noise expert", "wan_2.1_vae", "umt5_xxl")
    )
    ready = run_json("inspect", save(tensors, transformers / "a.safetensors"))
    assert ready["missing"] is None
    assert ready["memory_bytes"] < run_json("inspect", folder)["memory_bytes"]
    assert "VAE of Wan2.1" in run_json("inspect", ready["files"]["vae"])["contents"]


def test_what_cannot_run_is_named(folder, transformers, tmp_path):
    generate = partial(run, "generate", "--prompt", "a", "--dry-run", "--model")
    tensors = renamed(read_weights(folder / "transformer"), TRANSFORMER)
    for contents, words in (
        ({"double_blocks.0.img_attn.qkv.weight": torch.ones(1)}, "Flux"),
        (tensors | {"vace_blocks.0.modulation": torch.ones(1)}, "VACE"),
        (read_weights(folder / "vae"), "holds the VAE"),
    ):
        assert_refused(generate(save(contents, tmp_path / "a.safetensors")), words)
    torch.save(tensors, tmp_path / "model.pth")
    assert_refused(generate(tmp_path / "model.pth"), "pickle", ".safetensors")
    files = [save(tensors, transformers / f"{name}.safetensors") for name in "ab"]
    assert_refused(generate(transformers.parent), "several models", *files)
    assert_refused(generate(files[0], "--vae", files[1]), "cannot serve as the model's vae")


@pytest.mark.parametrize("length", [6, 30, 2000, -100])
def test_a_truncated_gguf_file_is_named(folder, length, tmp_path):
    file = tmp_path / "a.gguf"
    write_gguf(file, read_weights(folder / "transformer"), [Type.Q8_0])
    file.write_bytes(file.read_bytes()[:length])
    assert_refused(run("inspect", file), "a.gguf", "download it again")
