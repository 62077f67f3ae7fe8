"""Whole runs with --precision int8."""

import json
import shutil

import numpy as np
import pytest
import torch
from comfy_kitchen.tensor import TensorWiseINT8Layout
from reference.adapters import draw_lora, linear_layers_of
from reference.checkpoints import read_weights, write_tiny_model, write_weights
from reference.single_files import save
from support.interrupted import interrupt
from support.program import (
    Denoised,
    Video,
    as_options,
    assert_refused,
    cap_that_streams,
    psnr,
    relative_error,
    run,
    run_json,
)

SMALL = {"prompt": "a fox", "width": 128, "height": 96, "frames": 17, "steps": 1, "guidance": 1}
SMALL |= {"sparsity": "dense", "precision": "int8"}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_tiny_model(tmp_path_factory.mktemp("model"), 1, 2, ffn_dim=2048, num_layers=8)


@pytest.fixture(scope="module")
def convrot(model, tmp_path_factory):
    """The model as ComfyUI's int8 file, what that holds as an fp32 model, and a step's size."""
    stored, meant, steps = (
        read_weights(model / "transformer"),
        read_weights(model / "transformer"),
        {},
    )
    marker = {"format": "int8_tensorwise", "convrot": True, "convrot_groupsize": 256}
    for layer in linear_layers_of(model):
        values, params = TensorWiseINT8Layout.quantize(
            meant[f"{layer}.weight"].float(), per_channel=True, convrot=True
        )
        meant[f"{layer}.weight"] = TensorWiseINT8Layout.dequantize(values, params)
        stored |= {f"{layer}.weight": values, f"{layer}.weight_scale": params.scale}
        stored[f"{layer}.comfy_quant"] = torch.tensor(list(json.dumps(marker).encode())).byte()
        steps[layer] = params.scale.mean()
    root = tmp_path_factory.mktemp("convrot")
    folders = [shutil.copytree(model, root / name) for name in ("packed", "unpacked")]
    for folder, tensors in zip(folders, (stored, meant), strict=True):
        write_weights(folder / "transformer", tensors)
    return *folders, steps


def test_the_demo_stays_close_to_fp32(device, tmp_path):
    settings = {"prompt": "a red circle moving left", "sparsity": "dense", "device": device}
    settings |= {"frames": 9} if device == "cpu" else {}
    exact, ours = (Video(tmp_path / p, precision=p, **settings) for p in ("fp32", "int8"))
    assert 0 < relative_error(ours.latents, exact.latents) < 0.04
    assert psnr(ours.frames, exact.frames) > 40


@pytest.mark.parametrize("strategy", ["sparsp", "ulysses", "ring", "gather"])
def test_tiles_travel_in_eight_bits(strategy, model, device, tmp_path):
    settings = SMALL | {"model": model, "device": device}
    alone = Denoised(tmp_path, **settings)
    settings |= {"ranks": 2, "strategy": strategy}
    ours = Denoised(tmp_path, **settings)
    exact = Denoised(tmp_path, **settings | {"precision": "fp32"})
    in_bf16 = exact.report["bytes_moved"] / 2
    assert ours.report["planned_bytes"] == ours.report["bytes_moved"] <= 0.55 * in_bf16
    assert relative_error(ours.latents, alone.latents) < 0.02


@pytest.mark.parametrize("pattern", ["auto", "top-k:keep=0.3", "top-p", "svg", "radial"])
def test_every_pattern_makes_about_the_mask_that_fp32_does(pattern, device, tmp_path):
    options = f"{pattern}{',' if ':' in pattern else ':'}dense-steps=0,dense-layers=0"
    settings = SMALL | {"prompt": "a red ring", "frames": 33, "sparsity": options, "ranks": 3}
    ours, exact = (
        Denoised(tmp_path, device=device, **settings | {"precision": p}) for p in ("int8", "fp32")
    )
    assert ours.report["density"] == pytest.approx(exact.report["density"], abs=0.03)
    assert relative_error(ours.latents, exact.latents) < 0.05


def test_a_convrot_file_gives_the_result_of_the_weights_that_it_holds(convrot, device, tmp_path):
    packed, unpacked, _ = convrot
    ours = Denoised(tmp_path, model=packed, device=device, **SMALL)
    exact = Denoised(tmp_path, model=unpacked, device=device, **SMALL | {"precision": "fp32"})
    assert relative_error(ours.latents, exact.latents) < 0.02


@pytest.mark.parametrize("is_packed", [True, False])
def test_a_lora_of_a_tenth_of_a_step_keeps_its_effect(is_packed, model, convrot, tmp_path):
    packed, _, steps = convrot
    # GELU's outputs have a mean, so a change along it stands out from the noise of rounding.
    torch.manual_seed(0)
    lora = {}
    for layer, (outputs, inputs) in linear_layers_of(model).items():
        if layer.endswith("ffn.net.2"):
            lora[f"{layer}.lora_A.weight"] = torch.ones(1, inputs)
            lora[f"{layer}.lora_B.weight"] = torch.randn(outputs, 1).sign() * steps[layer] / 10
    file = save(lora, tmp_path / "weak.safetensors")
    settings = SMALL | {"model": packed if is_packed else model, "device": "cpu"}

    def effect(precision):
        more, less = (
            Denoised(tmp_path, lora=f"{file}:{strength}", **settings | {"precision": precision})
            for strength in (1, -1)
        )
        return (more.latents - less.latents).ravel()

    exact = effect("fp32")
    kept = effect("int8") @ exact / (exact @ exact)
    print(f"{kept:.1%} of the effect")
    assert kept == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("form", ["as it is", "converted", "adapted"])
def test_streaming_changes_no_bit(form, model, convrot, device, tmp_path):
    settings = SMALL | {"model": model if form == "converted" else convrot[0], "device": device}
    settings |= {"frames": 1, "ranks": 2}
    if form == "adapted":
        settings["lora"] = save(draw_lora(linear_layers_of(model), 0), tmp_path / "a.safetensors")
    roomy = Denoised(tmp_path, **settings)
    tight = Denoised(tmp_path, **settings, max_vram=cap_that_streams(tmp_path, **settings))
    assert tight.report["memory_plan"]["streamed_bytes"] > 0
    assert np.array_equal(tight.latents, roomy.latents)


def test_auto_takes_int8_for_a_full_size_model_on_a_gpu(device, tmp_path):
    wide = write_tiny_model(tmp_path / "wide", 1, 8, num_layers=1)
    for options, on_gpu in (((), "bf16"), (("--model", wide), "int8")):
        planned = run_json(
            "generate", *options, "--prompt", "a", "--frames", 1, "--dry-run", "--device", device
        )
        assert planned["request"]["precision"] == ("fp32" if device == "cpu" else on_gpu)


def test_a_run_resumes_to_the_same_bits_or_more_exactly(device, tmp_path):
    settings = SMALL | {"prompt": "a red ring", "frames": 1, "steps": 40, "device": device}
    checkpoint = tmp_path / "a.y4m.checkpoint"
    interrupt(checkpoint, *as_options(settings), "-o", "a.y4m")
    copy = shutil.copy(checkpoint, tmp_path / "copy")
    assert_refused(run("generate", "--resume", copy, "--precision", "fp32", "--dry-run"), "int8")
    resumed = Denoised(tmp_path / "a", resume=checkpoint, device=device)
    assert resumed.report["first_step"] > 0
    assert np.array_equal(resumed.latents, Denoised(tmp_path / "b", **settings).latents)
    finished = Denoised(tmp_path / "c", resume=copy, device="cpu", precision="auto")
    assert "the run began in int8, and goes on in fp32" in finished.report["warnings"]
