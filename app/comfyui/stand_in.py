"""A diffusion model without weights, so that ComfyUI loads nothing and SparSP does the work."""

from types import SimpleNamespace
from typing import Any

import comfy.model_detection
import comfy.model_management as management
import comfy.model_patcher
import sparsp
import torch
from comfy.patcher_extension import CallbacksMP, WrapperExecutor, WrappersMP, get_all_wrappers
from safetensors import safe_open

from .patches import check_call, check_patcher, loras_of

OPTIONS = "sparsp"


def _step_in(options: dict[str, Any]) -> tuple[int, int]:
    """A sampler knows only its own part of the schedule. Any other is taken to be as long."""
    if "sample_sigmas" not in options or "sigmas" not in options:
        return 0, 1
    sigmas = options["sample_sigmas"].cpu()
    own = len(sigmas) - 1
    before = own if sigmas[0] < 0.999 else 0
    after = own if sigmas[-1] > 0.002 else 0
    done = int((sigmas[:-1] - float(options["sigmas"].flatten()[0])).abs().argmin())
    return before + done, before + own + after


class StandIn(torch.nn.Module):
    def __init__(self, path: str, shapes: dict[str, torch.Tensor]) -> None:
        super().__init__()
        self.dtype = torch.float32
        self.patch_embedding = SimpleNamespace(weight=shapes["patch_embedding.weight"])
        self._path, self._names = path, list(shapes)
        self._patcher: Any = None
        self._key: object = None
        self._pass: sparsp.TransformerPass | None = None

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        """LoRAs are matched by these names."""
        destination.update({prefix + name: torch.empty(0) for name in self._names})

    def begin(self, patcher: Any) -> None:
        """All clones share this model, and differ in their patches."""
        self._patcher = patcher
        check_patcher(patcher)
        options = patcher.model_options.get(OPTIONS, {})
        key = (patcher.patches_uuid, dict(options))
        if key != self._key or self._pass is None:
            self._pass = None
            device = "cpu" if management.is_device_cpu(patcher.load_device) else "auto"
            loras = loras_of(patcher)
            self._pass = sparsp.TransformerPass(self._path, loras=loras, device=device, **options)
            self._key = key
        # ComfyUI takes this model for empty, and would leave the text encoder on the card.
        if not management.is_device_cpu(patcher.load_device):
            loaded = management.current_loaded_models
            own = [one for one in loaded if one.model and one.model.model is patcher.model]
            management.free_memory(1e30, patcher.load_device, keep_loaded=own)

    def end(self, _patcher: Any) -> None:
        self._patcher = None

    def detach(self, _patcher: Any, frees: bool) -> None:
        if frees and self._pass is not None:
            self._pass.unload()

    def forward(
        self,
        x: torch.Tensor,
        timestep: torch.Tensor,
        context: torch.Tensor,
        clip_fea: torch.Tensor | None = None,
        time_dim_concat: torch.Tensor | None = None,
        transformer_options: dict[str, Any] | None = None,
        **more: Any,
    ) -> torch.Tensor:
        options = transformer_options or {}
        wrappers = get_all_wrappers(WrappersMP.DIFFUSION_MODEL, options)
        executor = WrapperExecutor.new_class_executor(self._forward, self, wrappers)
        return executor.execute(x, timestep, context, clip_fea, time_dim_concat, options, **more)

    def _forward(
        self,
        x: torch.Tensor,
        timestep: torch.Tensor,
        context: torch.Tensor,
        clip_fea: torch.Tensor | None,
        time_dim_concat: torch.Tensor | None,
        transformer_options: dict[str, Any],
        **more: Any,
    ) -> torch.Tensor:
        if self._pass is None or self._patcher is None:
            raise RuntimeError("a SparSP model runs only inside a sampler")
        check_patcher(self._patcher)
        check_call(transformer_options, more | {"time_dim_concat": time_dim_concat})
        rows, columns = x.shape[-2:]
        even = torch.nn.functional.pad(x, (0, columns % 2, 0, rows % 2, 0, 0), mode="circular")
        if "img_emb.proj.0.weight" not in self._names:
            clip_fea = None
        step, steps = _step_in(transformer_options)
        poll = management.throw_exception_if_processing_interrupted
        velocity = self._pass(even, timestep, context, clip_fea, step=step, steps=steps, poll=poll)
        return velocity[..., :rows, :columns]


def _shapes_in(path: str) -> dict[str, torch.Tensor]:
    anchor = "head.modulation"
    if not path.endswith((".safetensors", ".sft")):
        raise ValueError(f"{path} is not a safetensors file")
    with safe_open(path, "pt") as file:
        names = file.keys()
        prefix = next((name.removesuffix(anchor) for name in names if name.endswith(anchor)), None)
        if prefix is None:
            raise ValueError(f"{path} is not a Wan model; use the stock loader for it")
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
    model.diffusion_model = stand_in = StandIn(path, shapes)
    # Guidance's two passes then come together, and can run on two cards.
    model.memory_usage_factor = 0
    devices = (management.get_torch_device(), management.unet_offload_device())
    patcher = comfy.model_patcher.ModelPatcher(model, *devices)
    patcher.add_callback(CallbacksMP.ON_PRE_RUN, stand_in.begin)
    patcher.add_callback(CallbacksMP.ON_CLEANUP, stand_in.end)
    patcher.add_callback(CallbacksMP.ON_DETACH, stand_in.detach)
    return patcher
