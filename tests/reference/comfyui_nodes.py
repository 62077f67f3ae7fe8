"""Runs a workflow through ComfyUI's own nodes, in this process and on the CPU."""

import asyncio
import sys
from importlib import import_module
from types import SimpleNamespace

import torch
from safetensors.torch import load_file


class ComfyUi:
    def __init__(self, source, root, t5_sizes):
        (root / "custom_nodes").mkdir()
        self.root = root
        # It reads its options once, as it is first imported.
        sys.path.insert(0, source)
        sys.argv[1:] = ["--cpu", "--fp32-unet", "--fp32-vae", "--fp32-text-enc"]
        sys.argv += ["--base-directory", str(root)]
        import_module("comfy.options").enable_args_parsing()
        import_module("comfyui_version")
        self.nodes = import_module("nodes")
        for extra in ("wan", "model_advanced", "custom_sampler"):
            file = f"{source}/comfy_extras/nodes_{extra}.py"
            assert asyncio.run(self.nodes.load_custom_node(file, module_parent="comfy_extras"))
        self.vae = self.call("VAELoader", vae_name="vae.safetensors")[0]
        self.clip = self.load_text_encoder(t5_sizes)

    def call(self, name, **inputs):
        node = self.nodes.NODE_CLASS_MAPPINGS[name]
        outputs = getattr(node(), node.FUNCTION)(**inputs)
        return getattr(outputs, "args", outputs)

    def load_text_encoder(self, sizes):
        """Its CLIPLoader knows only the full size."""
        wan = import_module("comfy.text_encoders.wan")
        weights = load_file(self.root / "models/text_encoders/umt5.safetensors")
        sizes = sizes | {"vocab_size": len(weights["shared.weight"])}
        clip = import_module("comfy.sd").CLIP(
            SimpleNamespace(params={}, clip=wan.te(), tokenizer=wan.WanT5Tokenizer),
            tokenizer_data={"spiece_model": weights.pop("spiece_model")},
            model_options={"umt5xxl_model_config": sizes},
        )
        clip.load_sd(weights)
        return clip

    def picture(self, name):
        return self.call("LoadImage", image=str(self.root / name))[0] if name else None

    def model(self, name, shift):
        model = self.call("UNETLoader", unet_name=f"{name}.safetensors", weight_dtype="default")[0]
        return (
            model if shift is None else self.call("ModelSamplingSD3", model=model, shift=shift)[0]
        )

    def conditions(self, asked):
        inputs = {"width": asked.width, "height": asked.height, "length": asked.frames}
        inputs |= {"vae": self.vae, "batch_size": 1, "start_image": self.picture(asked.image)}
        for name, text in (("positive", asked.prompt), ("negative", asked.negative_prompt)):
            inputs[name] = self.call("CLIPTextEncode", clip=self.clip, text=text)[0]
        if asked.last_image:
            last = self.picture(asked.last_image)
            return self.call("WanFirstLastFrameToVideo", end_image=last, **inputs)
        return self.call("WanImageToVideo", **inputs)

    @torch.inference_mode()
    def run(self, **settings):
        """Takes SparSP's options, and returns latents on its scale."""
        unset = dict.fromkeys(("image", "last_image", "video", "sigmas", "shift"))
        asked = SimpleNamespace(**unset | {"switch_step": settings["steps"] // 2} | settings)
        positive, negative, latent = self.conditions(asked)
        common = {"cfg": asked.guidance, "positive": positive, "negative": negative}
        named = {"steps": asked.steps, "sampler_name": asked.sampler, "scheduler": asked.scheduler}
        model = self.model("i2v_high" if asked.image else "t2v", asked.shift)
        if asked.image:
            stages = (
                (model, "enable", 0, asked.switch_step),
                (self.model("i2v_low", asked.shift), "disable", asked.switch_step, 10000),
            )
            for expert, is_first, start, end in stages:
                stage = {"add_noise": is_first, "return_with_leftover_noise": is_first}
                stage |= {"start_at_step": start, "end_at_step": end, "noise_seed": asked.seed}
                stage |= {"model": expert, "latent_image": latent}
                latent = self.call("KSamplerAdvanced", **common, **named, **stage)[0]
        elif asked.sigmas:
            common["sampler"] = self.call("KSamplerSelect", sampler_name=asked.sampler)[0]
            common["sigmas"] = self.call("ManualSigmas", sigmas=asked.sigmas)[0]
            common |= {"add_noise": True, "noise_seed": asked.seed}
            latent = self.call("SamplerCustom", model=model, latent_image=latent, **common)[0]
        else:
            if asked.video:
                names = sorted(self.root.glob(asked.video.replace(".", "_*.")))
                pixels = torch.cat([self.picture(name) for name in names])
                latent = self.call("VAEEncode", vae=self.vae, pixels=pixels)[0]
            common |= {"seed": asked.seed, "denoise": settings.get("strength", 1.0)}
            latent = self.call("KSampler", model=model, latent_image=latent, **common, **named)[0]
        return model.model.process_latent_in(latent["samples"]).contiguous()
