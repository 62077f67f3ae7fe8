"""The node pack in real ComfyUI, whose folder is $COMFYUI. Its requirements must be installed."""

import asyncio
import json
import os
from importlib import import_module

import pytest
import torch
from reference.adapters import draw_lora, linear_layers_of
from reference.comfyui_nodes import ComfyUi
from reference.comfyui_workflows import T5, write_files
from reference.single_files import TRANSFORMER, renamed, save
from support.program import ROOT, relative_error

PACK = ROOT / "app" / "comfyui"
pytestmark = pytest.mark.skipif("COMFYUI" not in os.environ, reason="COMFYUI is not set")


@pytest.fixture(scope="module")
def comfyui(sparsp, tmp_path_factory):
    root = write_files(tmp_path_factory.mktemp("comfyui"))
    layers = linear_layers_of(root / "wan-a14b-i2v")
    for seed, expert in enumerate(("high", "low")):
        lora = renamed(draw_lora(layers, seed, "lora_down", "lora_up", 2.0), TRANSFORMER)
        lora["blocks.0.self_attn.q.diff_b"] = torch.randn(256) / 4
        lora["blocks.1.norm3.diff"] = torch.randn(256) / 4
        save(renamed(lora, (), "diffusion_model."), root / f"models/loras/{expert}.safetensors")
    comfyui = ComfyUi(os.environ["COMFYUI"], root, T5)
    assert asyncio.run(comfyui.nodes.load_custom_node(str(PACK)))
    return comfyui


@pytest.fixture
def workflow(comfyui):
    """The shipped one, with small files and a small size."""
    nodes = json.loads((PACK / "workflows/wan2.2-image-to-video-4-steps.json").read_text())
    for node in nodes.values():
        inputs = node["inputs"]
        for name, pattern in (("unet_name", "i2v_{}.safetensors"), ("lora_name", "{}.safetensors")):
            if name in inputs:
                inputs[name] = pattern.format("high" if "high" in inputs[name] else "low")
        small = {"width": 80, "height": 48, "length": 9, "speed": "exact"}
        small |= {"image": str(comfyui.root / "wide.png"), "vae_name": "vae.safetensors"}
        inputs |= {name: value for name, value in small.items() if name in inputs}
    return nodes


@torch.inference_mode()
def latents_of(comfyui, workflow, is_stock=False, change=lambda model: model):
    done = {}

    def outputs(key):
        kind, inputs = workflow[key]["class_type"], workflow[key]["inputs"]
        if key not in done:
            given = {
                n: outputs(v[0])[v[1]] if isinstance(v, list) else v for n, v in inputs.items()
            }
            if kind == "CLIPLoader":
                done[key] = [comfyui.clip]
            elif is_stock and kind == "SparSPLoader":
                done[key] = comfyui.call("UNETLoader", weight_dtype="default", **given)
            elif kind == "SparSPSpeed":
                done[key] = [change(given["model"] if is_stock else comfyui.call(kind, **given)[0])]
            else:
                done[key] = comfyui.call(kind, **given)
        return done[key]

    decoder = next(node for node in workflow.values() if node["class_type"] == "VAEDecode")
    return outputs(decoder["inputs"]["samples"][0])[0]["samples"].numpy()


def set_all(workflow, **values):
    for node in workflow.values():
        node["inputs"] |= {name: value for name, value in values.items() if name in node["inputs"]}


@pytest.mark.parametrize("more", [{}, {"cfg": 3.0, "batch_size": 2, "strength_model": -0.6}])
def test_the_workflow_gives_the_stock_loaders_latents(comfyui, workflow, more):
    set_all(workflow, **more)
    expected = latents_of(comfyui, workflow, is_stock=True)
    assert relative_error(latents_of(comfyui, workflow), expected) < 1e-3
    set_all(workflow, strength_model=0)
    assert relative_error(latents_of(comfyui, workflow), expected) > 0.01


@pytest.mark.parametrize(
    ("patch", "words"),
    [
        (lambda model: model.set_model_patch_replace(print, "dit", "double_block", 0), "dit"),
        (lambda model: model.set_model_attn1_patch(print), "attn1_patch"),
        (lambda model: model.add_object_patch("diffusion_model.dtype", None), "dtype"),
        (
            lambda model: model.add_patches(
                {"diffusion_model.head.head.bias": ("set", (torch.zeros(64),))}
            ),
            "set patch of diffusion_model.head.head.bias",
        ),
    ],
)
def test_a_patch_that_cannot_apply_is_refused_by_name(comfyui, workflow, patch, words):
    def change(model):
        patch(model)
        return model

    with pytest.raises(ValueError, match=words):
        latents_of(comfyui, workflow, change=change)


def test_it_follows_progress_interrupts_and_unloading(comfyui, workflow, sparsp, monkeypatch):
    management, utils = import_module("comfy.model_management"), import_module("comfy.utils")
    expected, seen, models = latents_of(comfyui, workflow), [], []

    def interrupt(value, total, *_, **__):
        seen.append((value, total))
        management.interrupt_current_processing()

    with monkeypatch.context() as patch, pytest.raises(management.InterruptProcessingException):
        patch.setattr(utils, "PROGRESS_BAR_HOOK", interrupt)
        latents_of(comfyui, workflow)
    assert seen == [(1, 2)]
    kept = latents_of(comfyui, workflow, change=lambda model: models.append(model) or model)
    assert (kept == expected).all()
    residents = import_module("sparsp._residents")._residents
    assert len(residents) == 1
    management.unload_all_models()
    assert len(residents) == 0
