import re

import diffusers
import numpy as np
import pytest
import torch
from reference.checkpoints import write_tiny_model
from reference.pictures import draw_picture
from support.program import (
    Denoised,
    Video,
    as_options,
    assert_refused,
    cap_at,
    cap_that_streams,
    psnr,
    relative_error,
    run,
    run_json,
)

SMALL = {"prompt": "a fox", "width": 160, "height": 128, "frames": 17, "steps": 2}
SMALL |= {"precision": "fp32"}


def assert_as_planned(report, prefetches=False):
    plan = report["memory_plan"]
    card = plan["cards"][0]
    measured = sum(report["peak_memory_bytes"])
    assert measured + card["library_bytes"] <= card["limit_bytes"]
    planned = card["peak_bytes"] - card["library_bytes"]
    # A card may finish the first expert's steps before the second has begun to load.
    unused = 9 / 8 * plan["resident_bytes"] if prefetches else 0
    assert 0.94 * measured <= planned <= 1.06 * measured + unused


@pytest.mark.parametrize("family", ["wan-a14b", "wan-i2v", "hunyuan", "cogvideox-2b"])
def test_streamed_weights_and_pieces_change_nothing(family, device, tmp_path):
    layers = (
        {"num_layers": 6, "num_single_layers": 8} if family == "hunyuan" else {"num_layers": 12}
    )
    model = write_tiny_model(tmp_path / "model", 1, 2, family, **layers)
    settings = SMALL | {"model": model, "device": device, "frames": 9}
    if family == "wan-i2v":
        settings["image"] = tmp_path / "start.png"
        draw_picture(160, 128).save(settings["image"])
    for ranks, strategy, sparsity in ((1, "auto", "dense"), (2, "sparsp", "top-k:keep=0.5")):
        settings |= {"ranks": ranks, "strategy": strategy, "sparsity": sparsity}
        roomy = Denoised(tmp_path, **settings)
        tight = Denoised(tmp_path, **settings, max_vram=cap_that_streams(tmp_path, **settings))
        plan = tight.report["memory_plan"]
        assert plan["streamed_bytes"] > 0 and plan["pieces"] > 1
        assert relative_error(tight.latents, roomy.latents) < 1e-5
        for made in (roomy, tight):
            assert_as_planned(made.report, prefetches=family == "wan-a14b" and device != "cpu")


def test_wans_strips_join_without_a_seam(device, tmp_path):
    settings = SMALL | {"device": device, "frames": 9}
    whole = Video(tmp_path, **settings)
    strips = Video(tmp_path, **settings, max_vram=cap_at(0.4, "decode", **settings))
    assert strips.report["memory_plan"]["decoding_rounds"] > 1
    assert abs(strips.frames - whole.frames).max() < 0.02
    assert_as_planned(whole.report)
    assert_as_planned(strips.report)


@pytest.mark.parametrize("family", ["hunyuan", "cogvideox-2b"])
def test_blended_strips_are_those_of_diffusers_vae(family, device, tmp_path):
    # With one head, the steps need less room than the VAE.
    model = write_tiny_model(tmp_path / "model", 3, 1, family)
    settings = SMALL | {"model": model, "device": device, "steps": 1}
    settings |= {"width": 128, "height": 384, "frames": 9}
    plan = run_json("generate", *as_options(settings), "--dry-run")["memory_plan"]
    card = plan["cards"][0]
    alone = 1 - plan["resident_bytes"] / (card["decode_bytes"] - card["library_bytes"])
    video = Video(tmp_path, **settings, max_vram=cap_at(0.8 * alone, "decode", **settings))
    assert video.report["memory_plan"]["decoding_rounds"] == 2
    assert_as_planned(video.report)

    vae = diffusers.AutoModel.from_pretrained(str(model / "vae"))
    latents = torch.from_numpy(video.latents) / vae.config.scaling_factor
    latents = latents if family == "hunyuan" else latents.transpose(1, 2)
    with torch.no_grad():
        upper, lower = (vae.decode(latents[..., a:b, :]).sample for a, b in ((0, 24), (16, 48)))
    upper, lower = ((x[0].permute(1, 2, 3, 0) / 2 + 0.5).clip(0, 1).numpy() for x in (upper, lower))
    fade = np.arange(64)[:, None, None] / 64
    middle = upper[:, 128:] * (1 - fade) + lower[:, :64] * fade
    assert psnr(video.frames, np.concatenate([upper[:, :128], middle, lower[:, 64:]], 1)) > 50


def test_a_refusal_names_the_largest_videos_that_fit(device):
    settings = {"prompt": "a ring", "width": 512, "height": 512, "frames": 161, "device": device}
    settings["precision"] = "fp32"
    settings["max_vram"] = cap_at(0.6, "denoise", **settings)

    def dry_run(**size):
        return run("generate", *as_options(settings | size), "--dry-run")

    refusal = dry_run()
    assert_refused(refusal, "512x512x161 needs", "to denoise", "is allowed", "would fit")
    _, shorter, smaller = re.findall(r"(\d+)x(\d+)x(\d+)", refusal.stderr)
    for width, height, frames in (shorter, smaller):
        assert dry_run(width=width, height=height, frames=frames).returncode == 0
    assert_refused(dry_run(frames=int(shorter[2]) + 4), "is allowed")


def test_a_dry_run_prints_memory_and_time_and_writes_nothing(tmp_path):
    arguments = ("generate", "--prompt", "a ring", "--dry-run", "-o", tmp_path / "a.y4m")
    table = run(*arguments).stdout
    assert all(word in table for word in ("denoising", "limit", "host", "pinned", "time"))
    few, many = (run_json(*arguments, "--steps", steps)["predicted_seconds"] for steps in (8, 80))
    assert many["denoise"] == pytest.approx(10 * few["denoise"], rel=0.1)
    assert many["decode"] == few["decode"] > 0
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("amount", "size"),
    [("2", 2 << 30), ("1.5GiB", 3 << 29), ("2 GB", 2 << 30), ("900M", 900 << 20)],
)
def test_a_cap_may_have_a_unit(amount, size):
    shown = run_json(
        "generate", "--prompt", "a", "--device", "cpu", "--max-vram", amount, "--dry-run"
    )
    assert shown["memory_plan"]["cards"][0]["limit_bytes"] == size
