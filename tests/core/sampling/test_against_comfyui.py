"""The stored latents are real ComfyUI's. reference/comfyui_workflows.py renews them."""

import contextlib

import pytest
from reference.comfyui_workflows import SAMPLERS, STORED, WORKFLOWS, write_files
from safetensors.numpy import load_file
from support.interrupted import interrupt
from support.program import (
    TINY_VIDEO,
    Denoised,
    assert_refused,
    relative_error,
    run,
    run_json,
)

EXACT = {"device": "cpu", "speed": "exact"}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return write_files(tmp_path_factory.mktemp("comfyui"))


@pytest.mark.parametrize("name", WORKFLOWS)
def test_a_workflows_settings_give_its_latents(name, files, tmp_path, request):
    settings = dict(WORKFLOWS[name])
    if "sigmas" in settings:
        del settings["scheduler"]
    if "video" in settings:
        request.getfixturevalue("ffmpeg")
    model = f"models/diffusion_models/{'i2v_high' if 'image' in settings else 't2v'}.safetensors"
    with contextlib.chdir(files):
        ours = Denoised(tmp_path, model=model, preset="comfyui", **EXACT, **settings)
    assert relative_error(ours.latents, load_file(STORED)[name]) < 2e-3


@pytest.mark.parametrize("sampler", SAMPLERS[1:])
def test_a_resumed_run_is_the_whole_one(sampler, tmp_path):
    asked = (*TINY_VIDEO, "--steps", 30, "--sampler", sampler, "--device", "cpu")
    checkpoint = tmp_path / "a.y4m.checkpoint"
    interrupt(checkpoint, *asked, "-o", "a.y4m")
    resumed = Denoised(tmp_path, resume=checkpoint, device="cpu")
    assert 0 < resumed.report["first_step"] < 30
    assert (resumed.latents == Denoised(tmp_path / "whole", *asked).latents).all()


def test_the_preset_fills_in_only_what_is_left_open(models):
    def resolved(*more):
        arguments = ("--model", models["wan-a14b"], "--prompt", "a", "--frames", 1, "--dry-run")
        request = run_json("generate", *arguments, "--preset", "comfyui", *more)["request"]
        names = ("sampler", "scheduler", "shift", "steps", "switch_step", "convention")
        return [request.get(name) for name in names]

    assert resolved() == ["euler", "simple", 8, 20, 10, "comfyui"]
    assert resolved("--sigmas", "1, 0.5", "--sampler", "lcm") == ["lcm", None, 8, 2, 1, "comfyui"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (("--sigmas", "0.5,0.7"), "must fall"),
        (("--sigmas", "14.6,0.5"), "at most 1"),
        (("--sigmas", "1,nan"), "must fall"),
        (("--sigmas", "1,0.5,0", "--steps", 3), "make 2 steps, not 3"),
        (("--sigmas", "1,0.5", "--scheduler", "beta"), "either a scheduler or sigmas"),
        (("--sigmas", "1;0.5"), "--sigmas"),
        (("--scheduler", "beta", "--steps", 500), "repeats a noise level"),
        (("--switch-step", 1), "second expert"),
        (("--convention", "comfyui", "--negative-prompt", "(" * 200 + ")" * 200), "nest"),
    ],
)
def test_settings_that_cannot_run_are_refused(options, words):
    assert_refused(run("generate", "--prompt", "a red ring", *options, "--dry-run"), words)
