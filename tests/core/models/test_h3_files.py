"""H3's tensors at full size, and ComfyUI's files against what comfy-kitchen unpacks from them."""

import math
import re
import shutil
from collections import Counter

import pytest
import torch
from reference.checkpoints import write_hollow_file, write_weights
from reference.h3 import FILES, as_in_comfyui, run_h3, write_descriptions, write_tiny_h3
from reference.kitchen_formats import convrot, nvfp4_with_awq
from reference.pictures import draw_picture
from reference.single_files import save
from safetensors.numpy import load_file
from support.program import Video, assert_refused, psnr, relative_error, run, run_json

SETTINGS = {"prompt": "It's 12 foxes,\n“barking”", "width": 96, "height": 64, "frames": 22}
SETTINGS |= {"steps": 3, "seed": 5}


def test_the_loader_asks_for_exactly_the_tensors_of_the_full_size_model(tmp_path):
    unused = r"lm_head|language_model\.(norm|layers\.(5\d|6\d))\."
    expected = Counter()
    for part, module in write_descriptions(tmp_path).items():
        shapes = {name: tuple(tensor.shape) for name, tensor in module.state_dict().items()}
        write_hollow_file(tmp_path / part / "model.safetensors", shapes)
        for name, shape in shapes.items():
            if part == "vae" and name.startswith(("encoder.", "quant_conv.")):
                expected["vae_encoder"] += math.prod(shape)
            elif name.startswith("dec") if part == "audio_vae" else not re.search(unused, name):
                expected[part] += math.prod(shape)
    assert run_json("inspect", tmp_path)["parameters"] == expected


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_tiny_h3(tmp_path_factory.mktemp("h3"))


@pytest.fixture
def comfyui(model, tmp_path):
    shutil.copytree(
        model / "tokenizer",
        tmp_path / "ComfyUI/comfy/text_encoders/qwen25_tokenizer",
        ignore=shutil.ignore_patterns("tokenizer.json"),
    )
    for part, file in FILES.items():
        save(as_in_comfyui(model, part), tmp_path / "ComfyUI/models" / file)
    draw_picture(96, 64).save(tmp_path / "a.png")
    return tmp_path / "ComfyUI/models"


def generate(comfyui, name="video", **options):
    folder = comfyui.parents[1]
    settings = SETTINGS | {"speed": "exact", "precision": "fp32", "image": folder / "a.png"}
    return Video(folder / name, model=comfyui, **settings | options)


def assert_alike(video, latents, audio_latents, frames):
    assert relative_error(video.latents, latents) < 1e-3
    assert relative_error(load_file(video.file)["audio_latents"], audio_latents) < 1e-3
    assert psnr(video.frames, frames) > (55 if video.is_lossless else 45)


def test_comfyuis_files_agree_with_diffusers(sparsp, model, comfyui, tmp_path):
    settings = SETTINGS | {"image": tmp_path / "a.png"}
    expected = run_h3(model, settings)
    assert_alike(generate(comfyui), expected.latents, expected.audio_latents, expected.frames)
    heard = []
    sparsp.generate(
        model=comfyui, precision="fp32", speed="exact", sound=lambda *s: heard.extend(s), **settings
    )
    assert relative_error(heard[0], expected.sound) < 3e-3


def test_a_pruned_transformer_agrees_with_the_whole_one(model, comfyui, tmp_path):
    """Its table holds the first principal components of what the modulations take."""
    tensors = as_in_comfyui(model, "transformer")
    times = torch.linspace(0, 1, 1025)[:, None] * 10000 ** -(torch.arange(128) / 128)
    curve = torch.cat([times.cos(), times.sin()], 1)
    for layer in ("time_embedder.proj_in", "time_embedder.proj_out"):
        curve = curve @ tensors.pop(f"{layer}.weight").T + tensors.pop(f"{layer}.bias")
        curve = torch.nn.functional.silu(curve)
    basis = torch.linalg.svd(curve).Vh[:8].T
    tensors |= {n: t @ basis for n, t in tensors.items() if n.endswith("adaln_proj.linear.weight")}
    save(tensors | {"adaln_t_table": curve @ basis}, comfyui / FILES["transformer"])
    expected = run_h3(model, SETTINGS | {"image": tmp_path / "a.png"})
    assert_alike(generate(comfyui), expected.latents, expected.audio_latents, expected.frames)


@pytest.mark.parametrize(
    ("part", "layers", "pack"),
    [
        ("transformer", r"blocks.*(attn\.\w+_proj|fc\d)\.weight", convrot),
        ("transformer", r"blocks.*(attn\.\w+_proj|fc\d)\.weight", nvfp4_with_awq),
        ("vae", r"blocks.*(to_\w+|w\d)\.weight", convrot),
        ("text_encoder", r"layers.*_proj\.weight", nvfp4_with_awq),
    ],
)
def test_a_quantised_part_gives_the_result_of_its_unpacked_weights(
    model, comfyui, part, layers, pack
):
    torch.manual_seed(0)
    unpacked = as_in_comfyui(model, part)
    packed = dict(unpacked)
    for name in filter(re.compile(layers).search, list(unpacked)):
        tensors, unpacked[name] = pack(unpacked[name])
        packed |= {name.removesuffix("weight") + leaf: tensor for leaf, tensor in tensors.items()}
    assert len(packed) > len(unpacked)
    save(unpacked, comfyui / FILES[part])
    expected = generate(comfyui, "expected")
    save(packed, comfyui / FILES[part])
    sound = load_file(expected.file)["audio_latents"]
    assert_alike(generate(comfyui), expected.latents, sound, expected.frames)
    assert (
        relative_error(generate(comfyui, "int8", precision="int8").latents, expected.latents) < 0.1
    )


def test_what_is_missing_or_another_model_is_named(model, comfyui):
    transformer = comfyui / FILES["transformer"]
    (comfyui / "raw").mkdir()
    write_weights(comfyui / "raw", as_in_comfyui(model, "transformer"), 2)
    assert_refused(
        run("generate", "--model", comfyui / "raw", "--prompt", "a", "--dry-run"),
        "makers' own form",
    )
    other = shutil.copy(transformer, transformer.with_name("minimax_h3_ref2va.safetensors"))
    assert_refused(run("generate", "--model", other, "--prompt", "a", "--dry-run"), "references")
    shutil.rmtree(comfyui.parent / "comfy")
    assert_refused(
        run("generate", "--model", transformer, "--prompt", "a", "--dry-run"), "--tokenizer"
    )
    (comfyui / FILES["audio_vae"]).unlink()
    assert_refused(
        run("generate", "--model", transformer, "--prompt", "a", "--dry-run"), "--audio-vae"
    )
