"""From a file to a model that ComfyUI can sample."""

from typing import Any

import comfy.model_detection
import comfy.model_management as management
import comfy.model_patcher
import torch
from comfy.patcher_extension import CallbacksMP
from safetensors import safe_open

from .h3 import H3StandIn
from .stand_in import StandIn
from .wan import WanStandIn

# By a tensor that only that family has.
FAMILIES: dict[str, type[StandIn]] = {
    "head.modulation": WanStandIn,
    "audio_patch_proj.weight": H3StandIn,
}


def _shapes_in(path: str) -> dict[str, torch.Tensor]:
    if not path.endswith((".safetensors", ".sft")):
        raise ValueError(f"{path} is not a safetensors file")
    with safe_open(path, "pt") as file:
        names = file.keys()
        ends = (name.removesuffix(end) for name in names for end in FAMILIES if name.endswith(end))
        prefix = next(ends, None)
        if prefix is None:
            raise ValueError(f"{path} is neither Wan nor MiniMax-H3; use the stock loader for it")
        shapes = {name: file.get_slice(name).get_shape() for name in names}
    return {
        name.removeprefix(prefix): torch.empty(shape, device="meta")
        for name, shape in shapes.items()
        if name.startswith(prefix) and not name.endswith(("scaled_fp8", "comfy_quant"))
    }


def load_model(path: str) -> Any:
    shapes = _shapes_in(path)
    config = comfy.model_detection.model_config_from_unet(shapes, "")
    if config is None:
        raise ValueError(f"ComfyUI does not know the model in {path}")
    config.set_inference_dtype(torch.float32, None)
    config.unet_config["disable_unet_model_creation"] = True
    model = config.get_model(shapes, "")
    family = next(kind for anchor, kind in FAMILIES.items() if anchor in shapes)
    model.diffusion_model = stand_in = family(path, shapes)
    # Guidance's two passes then come together, and can run on two cards.
    model.memory_usage_factor = 0
    devices = (management.get_torch_device(), management.unet_offload_device())
    patcher = comfy.model_patcher.ModelPatcher(model, *devices)
    patcher.add_callback(CallbacksMP.ON_PRE_RUN, stand_in.begin)
    patcher.add_callback(CallbacksMP.ON_CLEANUP, stand_in.end)
    patcher.add_callback(CallbacksMP.ON_DETACH, stand_in.detach)
    return patcher
