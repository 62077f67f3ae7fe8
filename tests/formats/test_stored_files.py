"""Files of each format version, which every later release must open."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from reference.checkpoints import read_weights, write_weights
from reference.single_files import save, to_fp8
from safetensors import safe_open
from safetensors.numpy import load_file
from support.program import DEMO, Denoised, psnr, read_y4m, relative_error, run_json

HERE = Path(__file__).parent
RING = {"prompt": "a red ring", "width": 32, "height": 32, "frames": 1, "seed": 3, "device": "cpu"}


def adapted_demo(folder):
    """The demo model in scaled FP8, and a LoRA for it, with the same bytes on every computer."""
    model = shutil.copytree(DEMO, folder / "model")
    weights = read_weights(model / "transformer")
    write_weights(model / "transformer", to_fp8(weights, torch.float8_e4m3fn, ".scale_weight")[0])
    ramp = (torch.arange(2 * len(weights["blocks.0.attn1.to_v.weight"])) % 7 - 3) / 64
    lora = {"lora_down.weight": ramp.reshape(2, -1), "lora_up.weight": ramp.reshape(-1, 2)}
    lora |= {"alpha": torch.tensor(3.0)}
    tensors = {f"blocks.0.attn1.to_v.{name}": tensor.clone() for name, tensor in lora.items()}
    return {"model": model, "lora": f"{save(tensors, folder / 'lora.safetensors')}:0.7"}


def resume(name, folder, **settings):
    return Denoised(folder, resume=shutil.copy(HERE / name, folder), device="cpu", **settings)


def test_a_checkpoint_of_version_1_resumes(tmp_path):
    resumed = resume("version-1.checkpoint", tmp_path)
    assert resumed.report["first_step"] == 3
    # That release's `auto` is gone, and no sparsity is more exact than none.
    assert resumed.report["request"]["sparsity"] == "dense"
    assert "--sparsity auto of 0.1.0, and goes on dense" in resumed.report["warnings"][-1]
    whole = Denoised(tmp_path, steps=30, sampler="unipc", **RING)
    assert relative_error(resumed.latents, whole.latents) < 1e-3


@pytest.mark.parametrize("sparsity", ["auto", "auto:quality=0.99"])
def test_the_command_that_began_it_resumes_it_too(sparsity, tmp_path):
    resumed = resume("version-1.checkpoint", tmp_path, sparsity=sparsity)
    assert (resumed.report["first_step"], resumed.report["density"]) == (3, 1)


def test_one_with_fp8_weights_and_a_lora_resumes(tmp_path):
    files = adapted_demo(tmp_path)
    resumed = resume("version-1-lora.checkpoint", tmp_path, **files)
    assert 0 < resumed.report["first_step"] < 30
    whole = Denoised(tmp_path, steps=30, sparsity="topk:keep=0.5", **RING, **files)
    assert relative_error(resumed.latents, whole.latents) < 1e-3


def test_one_with_an_fp8_wire_goes_on_exactly_and_says_so(tmp_path):
    resumed = resume("version-1-wire.checkpoint", tmp_path)
    said = "the run began with --wire fp8 --sparsity auto of 0.1.0, and goes on dense, in fp32"
    assert said in resumed.report["warnings"]
    assert relative_error(resumed.latents, Denoised(tmp_path, steps=30, **RING).latents) < 0.05


def test_latents_of_version_1_decode(tmp_path):
    arguments = (HERE / "version-1.latents", "-o", tmp_path / "a.y4m", "--device", "cpu")
    assert "sparsity" not in run_json("decode", *arguments)["request"]
    assert psnr(read_y4m(tmp_path / "a.y4m"), read_y4m(HERE / "version-1.y4m")) > 50


def test_a_video_of_version_1_shows_its_request(ffmpeg):
    request = run_json("inspect", HERE / "version-1.mp4")["request"]
    assert (request["version"], request["prompt"], request["seed"]) == (1, "a red ring", 3)


@pytest.mark.parametrize("version, spans, moved", [(1, 408, 1_310_720), (2, 744, 4_587_520)])
def test_a_recording_opens_whole(version, spans, moved):
    shown = run_json("inspect", HERE / f"version-{version}.rec")
    assert (shown["complete"], shown["spans"], shown["bytes_moved"]) == (True, spans, moved)


def test_a_checkpoint_of_version_2_ends_as_its_run_did(tmp_path):
    # It has a LoRA, a solver's history and a step cache.
    resumed = resume("version-2.checkpoint", tmp_path, **adapted_demo(tmp_path))
    assert resumed.report["first_step"] == 5 and resumed.report["cached_steps"] > 0
    assert relative_error(resumed.latents, load_file(HERE / "version-2.latents")["latents"]) < 1e-3


def test_latents_of_version_2_decode(tmp_path):
    arguments = (HERE / "version-2.latents", "-o", tmp_path / "a.y4m", "--device", "cpu")
    request = run_json("decode", *arguments, "--model", adapted_demo(tmp_path)["model"])["request"]
    assert (request["sampler"], request["loras"][0]["strength"]) == ("uni_pc", 0.7)
    assert psnr(read_y4m(tmp_path / "a.y4m"), read_y4m(HERE / "version-2.y4m")) > 50


def test_a_video_of_version_2_is_made_again(ffmpeg, tmp_path):
    (stored,) = HERE.glob("version-2-studio/videos/*/*.mp4")
    run_json("generate", "--from", stored, "-o", tmp_path / "a.mp4", "--device", "cpu")
    assert run_json("compare", stored, tmp_path / "a.mp4")["psnr"] > 38


@pytest.mark.parametrize("sparsity", ["auto", "sta", "top-p:p=0.5"])
def test_a_run_stores_resolved_values_that_make_it_again(sparsity, tmp_path):
    asked = RING | {"width": 256, "height": 128, "frames": 5, "preset": "distilled"}
    made = Denoised(tmp_path / "a", sparsity=sparsity, record=tmp_path / "rec", **asked)
    with safe_open(made.file, "np") as file:
        stored = json.loads(file.metadata()["sparsp_run"])["settings"]
    recorded = run_json("inspect", tmp_path / "rec")["settings"]
    assert "auto" not in json.dumps([stored, recorded, made.report["request"]])
    assert recorded == {n: v for n, v in stored.items() if n != "model" and "prompt" not in n}
    again = Denoised(tmp_path / "b", prompt=RING["prompt"], device="cpu", **recorded)
    assert (again.latents == made.latents).all()
