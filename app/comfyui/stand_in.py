"""A diffusion model without weights, so that ComfyUI loads nothing and SparSP does the work."""

from collections.abc import Callable
from typing import Any

import comfy.model_management as management
import sparsp
import torch
from comfy.patcher_extension import WrapperExecutor, WrappersMP, get_all_wrappers

from .patches import check_call, check_patcher, loras_of

OPTIONS = "sparsp"


def progress_in(options: dict[str, Any]) -> dict[str, Any]:
    """A sampler knows only its own part of the schedule. Any other is taken to be as long."""
    poll = {"poll": management.throw_exception_if_processing_interrupted}
    if "sample_sigmas" not in options or "sigmas" not in options:
        return poll
    sigmas = options["sample_sigmas"].cpu()
    own = len(sigmas) - 1
    before = own if sigmas[0] < 0.999 else 0
    after = own if sigmas[-1] > 0.002 else 0
    done = int((sigmas[:-1] - float(options["sigmas"].flatten()[0])).abs().argmin())
    return poll | {"step": before + done, "steps": before + own + after}


class StandIn(torch.nn.Module):
    def __init__(self, path: str, shapes: dict[str, torch.Tensor]) -> None:
        super().__init__()
        self.dtype = torch.float32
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

    def pass_for(self, options: dict[str, Any], others: dict[str, Any]) -> sparsp.TransformerPass:
        """Refuses the model's `others` inputs, unless they are None."""
        if self._pass is None or self._patcher is None:
            raise RuntimeError("a SparSP model runs only inside a sampler")
        check_patcher(self._patcher)
        check_call(options, others)
        return self._pass

    def wrapped(self, call: Callable[..., Any], options: dict[str, Any]) -> Callable[..., Any]:
        wrappers = get_all_wrappers(WrappersMP.DIFFUSION_MODEL, options)
        return WrapperExecutor.new_class_executor(call, self, wrappers).execute
