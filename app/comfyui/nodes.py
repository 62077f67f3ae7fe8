"""The loader, and the choice of speed."""

from typing import Any

import folder_paths

from .loading import load_model
from .stand_in import OPTIONS, StandIn


class SparSPLoader:
    CATEGORY = "advanced/loaders"
    DESCRIPTION = "Runs Wan or MiniMax-H3 on all cards, in 8 bits and with sparse attention."
    RETURN_TYPES = ("MODEL",)
    FUNCTION = "load"

    @classmethod
    def INPUT_TYPES(cls) -> dict[str, Any]:
        return {"required": {"unet_name": (folder_paths.get_filename_list("diffusion_models"),)}}

    def load(self, unet_name: str) -> tuple[Any]:
        return (load_model(folder_paths.get_full_path_or_raise("diffusion_models", unet_name)),)


class SparSPSpeed:
    CATEGORY = "advanced/model"
    DESCRIPTION = "exact is dense and not in 8 bits. balanced is the default. fast is sparser."
    RETURN_TYPES = ("MODEL",)
    FUNCTION = "choose"

    @classmethod
    def INPUT_TYPES(cls) -> dict[str, Any]:
        speed = (["exact", "balanced", "fast"], {"default": "balanced"})
        return {"required": {"model": ("MODEL",), "speed": speed}}

    def choose(self, model: Any, speed: str) -> tuple[Any]:
        if not isinstance(model.model.diffusion_model, StandIn):
            raise ValueError("Speed (SparSP) needs a model from Load Diffusion Model (SparSP)")
        model = model.clone()
        model.model_options[OPTIONS] = {"speed": speed}
        return (model,)
