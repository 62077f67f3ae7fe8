"""Eight-bit files, against what comfy-kitchen unpacks from them."""

import json
import shutil

import comfy_kitchen
import pytest
import torch
from comfy_kitchen.tensor import TensorWiseINT8Layout
from reference.adapters import draw_lora, linear_layers_of
from reference.checkpoints import read_weights, write_tiny_model, write_weights
from reference.single_files import save
from support.program import Denoised, assert_refused, cap_that_streams, relative_error, run

SETTINGS = {"prompt": "a fox", "width": 32, "height": 32, "frames": 5, "steps": 2, "guidance": 1}
SETTINGS |= {"sparsity": "dense", "precision": "fp32"}
LAYER = "blocks.0.attn1.to_q"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_tiny_model(tmp_path_factory.mktemp("model"), 1, 2, ffn_dim=512, num_layers=8)


def marker(**settings):
    return torch.tensor(list(json.dumps(settings).encode()), dtype=torch.uint8)


def int8(**options):
    def pack(weight):
        values, params = TensorWiseINT8Layout.quantize(weight, **options)
        note = {key: value for key, value in options.items() if key.startswith("convrot")}
        tensors = {"weight": values, "weight_scale": params.scale}
        tensors["comfy_quant"] = marker(format="int8_tensorwise", **note)
        return tensors, TensorWiseINT8Layout.dequantize(values, params)

    return pack


def fp8_by_row(shape):
    def pack(weight):
        scales = weight.abs().amax(1) / 448
        values = (weight / scales[:, None]).to(torch.float8_e4m3fn)
        rows = [
            comfy_kitchen.dequantize_per_tensor_fp8(row, scale, torch.float32)
            for row, scale in zip(values, scales, strict=True)
        ]
        return {"weight": values, "weight_scale": scales.reshape(shape)}, torch.stack(rows)

    return pack


FORMS = {
    "fp8-column": fp8_by_row((-1, 1)),
    "fp8-flat": fp8_by_row((-1,)),
    "int8-tensor": int8(),
    "int8-row": int8(per_channel=True),
    "convrot-256": int8(per_channel=True, convrot=True, convrot_groupsize=256),
    "convrot-64": int8(per_channel=True, convrot=True, convrot_groupsize=64),
    "convrot-16": int8(per_channel=True, convrot=True, convrot_groupsize=16),
}


def packed_and_unpacked(model, form, tmp_path):
    stored, meant = read_weights(model / "transformer"), read_weights(model / "transformer")
    for layer in linear_layers_of(model):
        tensors, meant[f"{layer}.weight"] = FORMS[form](meant[f"{layer}.weight"].float())
        stored |= {f"{layer}.{ending}": tensor for ending, tensor in tensors.items()}
    folders = [shutil.copytree(model, tmp_path / name) for name in ("packed", "unpacked")]
    for folder, tensors in zip(folders, (stored, meant), strict=True):
        write_weights(folder / "transformer", tensors)
    return folders


@pytest.mark.parametrize("form", FORMS)
def test_a_file_gives_the_result_of_its_unpacked_weights(form, model, device, tmp_path):
    ours, expected = (
        Denoised(tmp_path, model=folder, device=device, **SETTINGS)
        for folder in packed_and_unpacked(model, form, tmp_path)
    )
    assert relative_error(ours.latents, expected.latents) < 1e-5
    assert ours.report["peak_memory_bytes"][0] < expected.report["peak_memory_bytes"][0]


def test_convrot_takes_a_lora_and_streams(model, device, tmp_path):
    packed, unpacked = packed_and_unpacked(model, "convrot-256", tmp_path)
    lora = save(draw_lora(linear_layers_of(model), 0), tmp_path / "lora.safetensors")
    settings = SETTINGS | {"device": device, "lora": lora, "ranks": 2}
    expected = Denoised(tmp_path, model=unpacked, **settings)
    if device != "cpu":  # the CPU reads quantised weights where they lie
        settings["max_vram"] = cap_that_streams(tmp_path, model=packed, **settings)
    ours = Denoised(tmp_path, model=packed, **settings)
    assert relative_error(ours.latents, expected.latents) < 1e-5


def test_markers_may_lie_in_the_header(model, tmp_path):
    packed, unpacked = packed_and_unpacked(model, "convrot-64", tmp_path)
    tensors = read_weights(packed / "transformer")
    layers = {
        name.removesuffix(".comfy_quant"): json.loads(bytes(tensors.pop(name).tolist()))
        for name in list(tensors)
        if name.endswith(".comfy_quant")
    }
    header = {"_quantization_metadata": json.dumps({"format_version": "1.0", "layers": layers})}
    save(tensors, packed / "transformer" / "diffusion_pytorch_model.safetensors", header)
    ours, expected = (
        Denoised(tmp_path, model=m, device="cpu", **SETTINGS) for m in (packed, unpacked)
    )
    assert relative_error(ours.latents, expected.latents) < 1e-5


FP8 = torch.ones(256, 256).to(torch.float8_e4m3fn)


@pytest.mark.parametrize(
    ("tensors", "words"),
    [
        ({"comfy_quant": marker(format="mxfp8")}, "mxfp8"),
        ({"comfy_quant": marker(format="nvfp4")}, "NVFP4"),
        ({"comfy_quant": marker(format="int8_tensorwise", quarot=True)}, "quarot"),
        ({"comfy_quant": marker(format="int8_tensorwise", convrot=True)}, "do not fit"),
        ({"weight": FP8, "weight_scale": torch.ones(2, 2)}, "block scales"),
        ({"weight": FP8, "weight_scale": torch.ones(1, 256)}, "block scales"),
        ({"weight": FP8, "weight_scale_inv": torch.ones(2, 2)}, "block scales"),
        ({"weight": FP8, "row_scales": torch.ones(256)}, "unknown kind"),
        ({"weight": FP8, "weight_scale": torch.tensor(torch.nan)}, "not a number"),
        ({"weight": torch.ones(256, 256, dtype=torch.int8)}, "no scale"),
        ({"weight.absmax": torch.ones(4)}, "bitsandbytes"),
        ({"other.weight_scale": torch.ones(1)}, "no weight for it"),
    ],
)
def test_an_unknown_quantisation_or_an_unread_scale_is_refused(tensors, words, model, tmp_path):
    folder = shutil.copytree(model, tmp_path / "model")
    changes = {f"{LAYER}.{ending}": tensor for ending, tensor in tensors.items()}
    write_weights(folder / "transformer", read_weights(folder / "transformer") | changes)
    assert_refused(run("generate", "--model", folder, "--prompt", "a", "--dry-run"), words, LAYER)
