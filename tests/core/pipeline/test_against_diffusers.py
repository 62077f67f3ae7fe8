import random
from types import SimpleNamespace

import diffusers
import pytest
import torch
from reference.checkpoints import write_tiny_model
from reference.diffusers_run import run_diffusers
from reference.vocabularies import draw_prompt
from safetensors.torch import save_file
from support.program import (
    DEMO,
    Denoised,
    Video,
    assert_agrees_in_fp32,
    probe_text,
    psnr,
    relative_error,
)

CASES = {
    "two heads": {"seed": 1, "heads": 2, "size": (160, 112, 9)},
    "four heads": {"seed": 3, "heads": 4, "size": (176, 112, 25)},
}


@pytest.fixture(scope="module", params=CASES)
def case(request, tmp_path_factory):
    seed, heads, (width, height, frames) = CASES[request.param].values()
    model = tmp_path_factory.mktemp("model")
    write_tiny_model(model, seed, heads)
    settings = {"prompt": draw_prompt(random.Random(seed)), "negative_prompt": "blurry, flicker"}
    settings |= {"width": width, "height": height, "frames": frames}
    settings |= {"steps": 5, "guidance": 4.5, "seed": seed}
    return SimpleNamespace(model=model, settings=settings, expected=run_diffusers(model, settings))


@pytest.fixture(scope="module")
def small_model(tmp_path_factory):
    model = tmp_path_factory.mktemp("model")
    write_tiny_model(model, seed=5, heads=3, attention_head_dim=64)
    return model


SMALL = {"prompt": "a fox", "width": 48, "height": 32, "frames": 5, "steps": 4, "guidance": 3.0}
SMALL |= {"seed": 2}


def test_token_ids_are_equal(case):
    prompts = [case.settings["prompt"], case.settings["negative_prompt"]]
    ours = probe_text(case.model / "tokenizer" / "tokenizer.json", prompts)
    assert ours["cleaned_ids"] == case.expected.token_ids


@pytest.mark.parametrize("ranks", [1, 2, 3, 4, 8])
def test_fp32_agrees_on_any_number_of_ranks(case, ranks, device, tmp_path):
    options = {"device": device, "ranks": ranks, "precision": "fp32", "sparsity": "dense"}
    assert_agrees_in_fp32(
        Video(tmp_path, model=case.model, **options, **case.settings), case.expected
    )


@pytest.mark.parametrize("ranks", [1, 2, 3, 4, 8])
def test_bf16_on_the_gpu_stays_close(case, ranks, gpu, tmp_path):
    options = {"device": gpu, "ranks": ranks, "precision": "bf16", "sparsity": "dense"}
    video = Video(tmp_path, model=case.model, **options, **case.settings)
    assert relative_error(video.latents, case.expected.latents) < 0.03
    assert psnr(video.frames, case.expected.frames) > 40


@pytest.mark.parametrize("ranks", [1, 3])
def test_int8_stays_within_its_rounding(case, ranks, device, tmp_path):
    options = {"device": device, "ranks": ranks, "precision": "int8", "sparsity": "dense"}
    video = Denoised(tmp_path, model=case.model, **options, **case.settings)
    assert relative_error(video.latents, case.expected.latents) < 0.04


@pytest.mark.parametrize(
    "change",
    [
        {"guidance": 1.0},
        {"steps": 1},
        {"steps": 2},
        {"steps": 30},
        {"frames": 1},
        {"prompt": ""},
        {"prompt": "A red fox leaping over 清晨的山谷. " * 90},
        {"seed": 2**63 + 12345},
    ],
    ids=lambda change: str(change)[:24],
)
def test_edges_of_the_request_agree(small_model, change, tmp_path):
    video = Video(tmp_path, model=small_model, device="cpu", sparsity="dense", **SMALL | change)
    assert_agrees_in_fp32(video, run_diffusers(small_model, SMALL | change))


def test_euler_agrees(small_model, tmp_path):
    scheduler = diffusers.FlowMatchEulerDiscreteScheduler(shift=5.0)
    options = {"device": "cpu", "sparsity": "dense", "sampler": "euler", "shift": 5}
    video = Video(tmp_path, model=small_model, **options, **SMALL)
    assert_agrees_in_fp32(video, run_diffusers(small_model, SMALL, scheduler))


def test_the_distilled_preset_takes_four_even_steps_without_guidance(small_model, tmp_path):
    scheduler = diffusers.FlowMatchEulerDiscreteScheduler(shift=5.0)
    scheduler.sigma_min = 0.25
    settings = {name: SMALL[name] for name in ("prompt", "width", "height", "frames", "seed")}
    video = Video(
        tmp_path, model=small_model, device="cpu", sparsity="dense", preset="distilled", **settings
    )
    assert_agrees_in_fp32(
        video, run_diffusers(small_model, settings | {"steps": 4, "guidance": 1}, scheduler)
    )


def test_noise_from_a_file_replaces_the_seeds(small_model, tmp_path):
    noise = torch.randn(1, 16, 2, 4, 6, generator=torch.Generator().manual_seed(77))
    save_file({"latents": noise}, tmp_path / "noise.safetensors")
    options = {"device": "cpu", "sparsity": "dense", "noise": tmp_path / "noise.safetensors"}
    video = Video(tmp_path, model=small_model, **options, **SMALL)
    assert_agrees_in_fp32(video, run_diffusers(small_model, SMALL, noise=noise))


def test_diffusers_loads_the_demo_model_and_agrees(device, tmp_path):
    settings = {"prompt": "A Blue square moving up on a yellow background", "seed": 4}
    settings |= {"width": 192, "height": 192, "frames": 17, "steps": 8, "guidance": 1.5}
    video = Video(tmp_path, device=device, precision="fp32", sparsity="dense", **settings)
    assert_agrees_in_fp32(video, run_diffusers(DEMO, settings))
