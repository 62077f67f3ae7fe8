import json
import subprocess

import numpy as np
import pytest
from reference.adapters import draw_lora
from reference.checkpoints import read_weights
from reference.h3 import run_h3
from reference.pictures import draw_picture
from reference.single_files import renamed, save
from safetensors.numpy import load_file
from support.interrupted import interrupt
from support.program import (
    Denoised,
    as_options,
    assert_refused,
    cap_that_streams,
    psnr,
    relative_error,
    run,
    run_json,
)

SMALL = {"prompt": "A red fox barks: “hello”", "width": 96, "height": 64, "frames": 22}
SMALL |= {"steps": 3, "seed": 5}
EXACT = {"speed": "exact", "precision": "fp32"}


@pytest.fixture(scope="module")
def model(models):
    return models["h3"]


def with_pictures(settings, names, folder):
    for seed, name in enumerate(names):
        draw_picture(settings["width"], settings["height"], seed).save(folder / f"{name}.png")
    return settings | {name: folder / f"{name}.png" for name in names}


def error_of(file, expected):
    made = load_file(file)
    return max(relative_error(made[n], getattr(expected, n)) for n in ("latents", "audio_latents"))


@pytest.mark.parametrize(
    ("size", "pictures"),
    [
        ({"width": 160, "height": 192, "frames": 56}, ()),
        ({"width": 480, "height": 288, "frames": 22}, ("image", "last_image")),
        ({"width": 32, "height": 64}, ("last_image",)),
    ],
)
def test_it_agrees_with_diffusers(sparsp, model, size, pictures, device, tmp_path):
    settings = with_pictures(SMALL | size, pictures, tmp_path)
    expected = run_h3(model, settings)
    options = settings | EXACT | {"model": model, "device": device}
    heard = []
    frames = sparsp.generate(
        **options, save_latents=tmp_path / "1", sound=lambda *sound: heard.extend(sound)
    )
    assert error_of(tmp_path / "1", expected) < 1e-3
    assert frames.shape == expected.frames.shape and psnr(frames / 255, expected.frames) > 55
    assert heard[1] == 32000 and 0.02 < expected.sound.std() < 0.5
    assert -20 * np.log10(relative_error(heard[0], expected.sound)) > 50
    for ranks in (3, 4):
        assert error_of(Denoised(tmp_path, **options, ranks=ranks).file, expected) < 1e-3


@pytest.fixture(scope="module")
def clip(model, tmp_path_factory):
    """Settings with enough blocks for every rank, and Diffusers' result."""
    settings = SMALL | {"width": 256, "height": 160, "frames": 39}
    settings = with_pictures(settings, ["image"], tmp_path_factory.mktemp("clip"))
    return settings | {"model": model}, run_h3(model, settings)


@pytest.mark.parametrize("strategy", ["ulysses", "ring", "gather", "sparsp"])
def test_every_strategy_gives_the_same(clip, strategy, device, tmp_path):
    options = clip[0] | {"device": device, "ranks": 3, "strategy": strategy}
    assert error_of(Denoised(tmp_path, **options, **EXACT).file, clip[1]) < 1e-3
    assert error_of(Denoised(tmp_path, **options, precision="int8").file, clip[1]) < 0.1


@pytest.mark.parametrize("sparsity", ["top-k", "top-p", "window", "radial", "spatial-temporal"])
def test_patterns_do_not_depend_on_the_ranks(clip, sparsity, tmp_path):
    options = clip[0] | {"device": "cpu", "sparsity": sparsity}
    one, three = (Denoised(tmp_path, **options, ranks=ranks).latents for ranks in (1, 3))
    assert relative_error(three, one) < 1e-3


def test_streamed_weights_give_the_same(clip, device, tmp_path):
    options = clip[0] | EXACT | {"device": device}
    made = Denoised(tmp_path, **options, max_vram=cap_that_streams(tmp_path, **options))
    assert made.report["memory_plan"]["cards"][0]["streamed_bytes"] > 0
    assert error_of(made.file, clip[1]) < 1e-3


def test_other_samplers_lead_the_sound_to_the_same_end(model, tmp_path):
    def sound(**options):
        settings = SMALL | EXACT | {"width": 32, "height": 32, "shift": 4} | options
        return load_file(Denoised(tmp_path, model=model, **settings).file)["audio_latents"]

    end = sound(steps=40)
    for sampler in ("res_multistep", "dpmpp_2m", "uni_pc", "unipc"):
        assert relative_error(sound(steps=12, sampler=sampler), end) < 0.03


def test_a_lora_agrees_with_diffusers(model, tmp_path):
    weights = read_weights(model / "transformer").items()
    layers = {n.removesuffix(".weight"): t.shape for n, t in weights if t.ndim == 2}
    lora = renamed(draw_lora(layers, 1), (), "transformer.")
    file = save(lora, tmp_path / "a.safetensors")
    expected = run_h3(model, SMALL, lambda pipeline: pipeline.load_lora_weights(dict(lora)))
    assert (
        error_of(Denoised(tmp_path, model=model, lora=file, **SMALL, **EXACT).file, expected) < 1e-3
    )


def test_a_lora_in_the_makers_names_agrees_with_diffusers(model, tmp_path):
    layers = {"blocks.1.attn.qkv_proj": (1536, 256), "blocks.0.mlp.fc1": (1024, 256)}
    layers |= {"token_refiner.blocks.0.attn.out_proj": (256, 512), "blocks.2.mlp.fc2": (256, 512)}
    lora = renamed(draw_lora(layers, 1, "lora_down", "lora_up", 8.0), (), "diffusion_model.")
    file = save(lora, tmp_path / "a.safetensors")
    expected = run_h3(model, SMALL, lambda pipeline: pipeline.load_lora_weights(dict(lora)))
    assert (
        error_of(Denoised(tmp_path, model=model, lora=file, **SMALL, **EXACT).file, expected) < 1e-3
    )
    save(renamed(draw_lora(layers, 1, "lora_A.default", "lora_B.default"), ()), file)
    assert_refused(run("inspect", model, "--lora", file), "DiffSynth")


@pytest.mark.parametrize("pictures", [(), ("last_image",), ("image", "last_image")])
def test_accelerate_gives_the_pipelines_own_latents(sparsp, model, pictures, device, tmp_path):
    settings = with_pictures(SMALL, pictures, tmp_path)
    expected = run_h3(model, settings)
    actual = run_h3(
        model, settings, lambda own: sparsp.accelerate(own, device=device, ranks=3, **EXACT)
    )
    assert 0 < relative_error(actual.latents, expected.latents) < 1e-3
    assert relative_error(actual.audio_latents, expected.audio_latents) < 1e-3


def streams_of(path):
    arguments = ["-v", "error", "-show_streams", "-count_frames", "-of", "json", path]
    return json.loads(subprocess.check_output(["ffprobe", *arguments]))["streams"]


def sound_of(path):
    raw = subprocess.check_output(["ffmpeg", "-v", "error", "-i", path, "-f", "f32le", "-"])
    return np.frombuffer(raw, np.float32).reshape(-1, 2).T


@pytest.mark.parametrize("format", ["mp4", "mov", "mkv", "webm"])
def test_files_have_the_sound_in_step(model, format, ffmpeg, tmp_path):
    path = tmp_path / f"a.{format}"
    made = Denoised(tmp_path, "-o", path, model=model, **SMALL, **EXACT)
    picture, sound = streams_of(path)
    assert (picture["nb_read_frames"], sound["channels"], sound["sample_rate"]) == (
        "22",
        2,
        "32000",
    )
    heard, expected = sound_of(path), run_h3(model, SMALL).sound
    late = float(sound["start_time"]) - float(picture["start_time"])
    assert abs(late + heard.shape[1] / 32000 - 22 / 24) < 1 / 24
    for side in range(2):
        size = 2 * heard.shape[1]
        spectra = [np.fft.rfft(one[side] - one[side].mean(), size) for one in (heard, expected)]
        lag = np.fft.irfft(spectra[0] * spectra[1].conj()).argmax()
        assert abs(late + ((lag + size // 2) % size - size // 2) / 32000) < 0.005
    run_json("decode", made.file, "--precision", "fp32", "-o", tmp_path / f"b.{format}")
    assert np.array_equal(sound_of(tmp_path / f"b.{format}"), heard)


def test_resuming_batches_and_from_give_the_same_file(model, ffmpeg, tmp_path):
    settings = SMALL | {"model": model, "steps": 40, "sampler": "res_multistep"}
    options = as_options(with_pictures(settings, ["image"], tmp_path))
    run_json("generate", *options, "--seed", 6, "-o", tmp_path / "{seed}.mp4")
    interrupt(tmp_path / "a.mp4.checkpoint", *options, "-o", "a.mp4")
    run_json("generate", "--resume", "a.mp4.checkpoint", "-o", "a.mp4", cwd=tmp_path)
    run_json("generate", "--from", tmp_path / "5.mp4", "-o", tmp_path / "b.mp4")
    files = [(tmp_path / f"{name}.mp4").read_bytes() for name in "5ab6"]
    assert files[0] == files[1] == files[2] != files[3]


def test_sizes_follow_its_rules(model, tmp_path):
    draw_picture(100, 100).save(tmp_path / "a.png")
    options = ("--model", model, "--prompt", "a", "--dry-run", "--preset", "distilled")
    request = run_json("generate", *options, "--image", tmp_path / "a.png", "--frames", 120)
    names = ("width", "height", "frames", "steps", "sampler", "shift")
    assert [request["request"][name] for name in names] == [768, 768, 124, 8, "res_multistep", 12]


@pytest.mark.parametrize(
    ("wrong", "words"),
    [({"fps": 16}, "24 frames"), ({"guidance": 4}, "guidance"), ({"preset": "comfyui"}, "preset")],
)
def test_what_it_cannot_do_is_refused(model, wrong, words):
    assert_refused(
        run("generate", "--model", model, "--dry-run", *as_options(SMALL | wrong)), words
    )


def test_a_format_without_sound_says_so(model, tmp_path):
    made = Denoised(tmp_path, "-o", tmp_path / "a.y4m", model=model, **SMALL)
    assert any("no sound" in warning for warning in made.report["warnings"])
