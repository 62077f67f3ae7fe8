"""A last frame, and video to video, against Diffusers."""

import subprocess

import diffusers
import numpy as np
import pytest
import torch
from PIL import Image
from reference.checkpoints import read_weights, write_tiny_model
from reference.comfyui import lay_out_comfyui
from reference.diffusers_run import run_diffusers
from reference.pictures import draw_picture
from reference.single_files import TRANSFORMER, renamed, save
from support.interrupted import interrupt
from support.program import (
    Denoised,
    Video,
    as_options,
    assert_agrees_in_fp32,
    assert_refused,
    relative_error,
    run,
    run_json,
)

CLIP = {"prompt": "a fox", "width": 96, "height": 64, "steps": 5, "guidance": 3.0, "seed": 2}
EXACT = {"sparsity": "dense", "precision": "fp32"}


@pytest.fixture(scope="module")
def ends(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ends")
    draw_picture(144, 96, 1).save(folder / "first.png")
    draw_picture(48, 32, 2).save(folder / "last.png")
    return {"image": folder / "first.png", "last_image": folder / "last.png", "frames": 13}


@pytest.fixture(scope="module")
def flf2v(tmp_path_factory):
    return write_tiny_model(
        tmp_path_factory.mktemp("flf2v"), 3, 4, "wan-i2v", pos_embed_seq_len=514
    )


@pytest.fixture(scope="module")
def source(tmp_path_factory, ffmpeg):
    """Its name, and its frames."""
    folder = tmp_path_factory.mktemp("source")
    frames = [draw_picture(120, 80, seed) for seed in range(13)]
    for index, frame in enumerate(frames):
        frame.save(folder / f"clip_{index:04}.png")
    return folder / "clip.png", frames


@pytest.mark.parametrize("family", ["wan-a14b-i2v", "flf2v"])
def test_first_and_last_frames_agree(family, ends, flf2v, models, device, tmp_path):
    model = flf2v if family == "flf2v" else models[family]
    expected = run_diffusers(model, CLIP | ends)
    for ranks in (1, 3):
        options = {"model": model, "device": device, "ranks": ranks}
        assert_agrees_in_fp32(Video(tmp_path, **options, **EXACT, **CLIP, **ends), expected)


def test_flf2v_runs_from_its_single_file(ends, flf2v, tmp_path):
    weights = renamed(read_weights(flf2v / "transformer"), TRANSFORMER)
    file = save(weights, lay_out_comfyui(flf2v, tmp_path / "models") / "flf2v.safetensors")
    settings = CLIP | ends | {"device": "cpu", "image_encoder": flf2v / "image_encoder"}
    single, folder = (Denoised(tmp_path, model=model, **settings) for model in (file, flf2v))
    assert relative_error(single.latents, folder.latents) < 1e-4


@pytest.mark.parametrize(("sampler", "strength"), [("unipc", 0.8), ("euler", 0.5), ("unipc", 1)])
def test_video_to_video_agrees(sampler, strength, source, models, device, tmp_path):
    model, settings = models["wan-14b"], CLIP | {"strength": strength}
    euler = diffusers.FlowMatchEulerDiscreteScheduler(shift=3.0) if sampler == "euler" else None
    expected = run_diffusers(model, settings | {"video": source[1]}, euler)
    for ranks in (1, 3):
        options = {"model": model, "device": device, "ranks": ranks, "sampler": sampler}
        video = Video(tmp_path, video=source[0], **options, **EXACT, **settings)
        assert_agrees_in_fp32(video, expected)


def test_the_5bs_vae_encodes_a_whole_video(source, models, device, tmp_path):
    """Diffusers has no pipeline for it, so one step from almost no noise shows the latents."""
    vae = diffusers.AutoencoderKLWan.from_pretrained(models["wan-5b"] / "vae")
    pixels = np.stack([frame.resize((96, 64), Image.LANCZOS) for frame in source[1]]) / 127.5 - 1
    with torch.no_grad():
        mode = vae.encode(torch.tensor(pixels).float().permute(3, 0, 1, 2)[None]).latent_dist.mode()
    mean, deviation = (
        np.reshape(vae.config[f"latents_{n}"], (-1, 1, 1, 1)) for n in ("mean", "std")
    )
    settings = CLIP | {"model": models["wan-5b"], "steps": 1, "sigmas": 1e-6, "sampler": "euler"}
    ours = Denoised(tmp_path, video=source[0], strength=1, device=device, **EXACT, **settings)
    assert relative_error(ours.latents, (mode.numpy() - mean) / deviation) < 1e-3


def test_a_source_decides_what_is_left_open(ffmpeg, models, tmp_path):
    file, turned = tmp_path / "a.mp4", tmp_path / "turned.mp4"
    make = ["ffmpeg", "-v", "error", "-f", "lavfi", "-i", "testsrc=96x64:12", "-frames", "11", file]
    subprocess.run(make, check=True)
    tag = ["ffmpeg", "-v", "error", "-i", file, "-c", "copy", "-metadata:s:v", "rotate=90", turned]
    subprocess.run(tag, check=True)
    for video, size in ((file, (96, 64)), (turned, (64, 96))):
        asked = ("--model", models["wan-a14b-i2v"], "--prompt", "a", "--video", video, "--dry-run")
        shown = run_json("generate", *asked)
        names = ("width", "height", "frames", "fps", "strength")
        assert [shown["request"][name] for name in names] == [*size, 9, 12, 0.8]
        assert any("first 9 frames" in warning for warning in shown["warnings"])
    subprocess.run(["ffmpeg", "-v", "error", "-i", turned, tmp_path / "upright.mkv"], check=True)
    assert run_json("compare", turned, tmp_path / "upright.mkv")["psnr"] > 30


def test_a_resumed_run_needs_neither_its_source_nor_its_images(ends, source, models, tmp_path):
    settings = CLIP | ends | {"model": models["wan-a14b-i2v"], "steps": 30, "video": source[0]}
    checkpoint = tmp_path / "a.y4m.checkpoint"
    interrupt(checkpoint, *as_options(settings), "--device", "cpu", "-o", "a.y4m")
    shown = run_json("inspect", checkpoint)
    assert (shown["kind"], shown["request"]["strength"]) == ("checkpoint", 0.8)
    for name in ("image", "last_image"):
        other = {name: source[0].with_name("clip_0003.png")}
        refusal = run("generate", "--resume", checkpoint, *as_options(other), "--dry-run")
        assert_refused(refusal, "image differs")
    resumed = Denoised(tmp_path, resume=checkpoint, device="cpu")
    whole = Denoised(tmp_path / "whole", device="cpu", **settings)
    assert whole.report["first_step"] == 6 < resumed.report["first_step"] == shown["steps_done"]
    assert (resumed.latents == whole.latents).all()
    assert resumed.report["request"] == whole.report["request"]


def test_what_a_model_cannot_take_is_refused(ends, flf2v, source, models):
    def refusal(model, **settings):
        return run("generate", *as_options(CLIP | settings), "--model", model, "--dry-run")

    assert_refused(refusal(models["wan-i2v"], **ends), "takes no last image")
    assert_refused(refusal(flf2v, image=ends["image"]), "needs a last image")
    assert_refused(refusal(models["wan-a14b-i2v"], **ends | {"frames": 1}), "more than one frame")
    assert_refused(refusal(models["hunyuan"], video=source[0]), "cannot start from a video")
    assert_refused(refusal(models["wan-14b"], strength=0.5), "there is none")
    assert_refused(refusal(models["wan-14b"], video=source[0], frames=17), "has 13 frames")
    assert_refused(refusal(models["wan-14b"], video=source[0], strength=0.1), "leaves none")
