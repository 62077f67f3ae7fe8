"""SparSP's nodes for ComfyUI. They need the `sparsp` package in ComfyUI's Python."""

from .nodes import SparSPLoader, SparSPSpeed

NODE_CLASS_MAPPINGS = {"SparSPLoader": SparSPLoader, "SparSPSpeed": SparSPSpeed}
NODE_DISPLAY_NAME_MAPPINGS = {
    "SparSPLoader": "Load Diffusion Model (SparSP)",
    "SparSPSpeed": "Speed (SparSP)",
}
