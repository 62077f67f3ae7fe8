"""Runs the built programs, and reads what they write."""

import json
import os
import subprocess
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image
from safetensors.numpy import load_file

ROOT = Path(__file__).resolve().parents[2]
DEMO = ROOT / "assets" / "demo" / "model"
BIN = Path(os.environ.get("SPARSP_BUILD", ROOT / "build")).resolve() / "bin"
PACKAGES = BIN.parent / "python"
TINY_VIDEO = (
    "--prompt",
    "a red circle",
    "--width",
    64,
    "--height",
    48,
    "--frames",
    5,
    "--steps",
    1,
)


def command(*arguments):
    return [BIN / "sparsp", *(a if isinstance(a, bytes) else str(a) for a in arguments)]


def run(*arguments, **options):
    return subprocess.run(
        command(*arguments), capture_output=True, errors="replace", timeout=600, **options
    )


def run_json(*arguments, **options):
    result = run(*arguments, "--json", **options)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def assert_refused(result, *words):
    """Status 2, and one line that holds all of the words."""
    assert result.returncode == 2, result.stderr
    assert len(result.stderr.splitlines()) == 1, result.stderr
    assert all(str(word) in result.stderr for word in words), result.stderr
    assert not result.stdout


@cache
def has_ffmpeg():
    return "needs FFmpeg" not in run("inspect", ROOT / "LICENSE").stderr


def read_y4m(path):
    header, data = path.read_bytes().split(b"\n", 1)
    width, height = (int(field[1:]) for field in header.split()[1:3])
    frames = np.frombuffer(data, np.uint8).reshape(-1, 6 + 3 * width * height)[:, 6:]
    luma, blue, red = frames.reshape(-1, 3, height, width).astype(float).transpose(1, 0, 2, 3)
    luma = (luma - 16) / 219
    red, blue = luma + (red - 128) / 224 * 1.402, luma + (blue - 128) / 224 * 1.772
    return np.stack([red, (luma - 0.299 * red - 0.114 * blue) / 0.587, blue], axis=-1).clip(0, 1)


def as_options(settings):
    return [w for name, value in settings.items() for w in ("--" + name.replace("_", "-"), value)]


class Denoised:
    """One run of `sparsp generate` up to its latents. Decoding would take as long again."""

    def __init__(self, folder, *arguments, **settings):
        folder.mkdir(exist_ok=True)
        self.file = folder / "latents.safetensors"
        arguments += (*as_options(settings), "--save-latents", self.file)
        self.report = run_json("generate", *arguments)
        self.latents = load_file(self.file)["latents"]


class Video(Denoised):
    """A whole run, with frames as [frame, row, column, RGB] in 0..1."""

    def __init__(self, folder, *arguments, **settings):
        self.is_lossless = has_ffmpeg()
        output = folder / ("frame.png" if self.is_lossless else "video.y4m")
        super().__init__(folder, *arguments, "-o", output, **settings)
        if self.is_lossless:
            files = sorted(folder.glob("frame_*.png"))[: self.report["request"]["frames"]]
            self.frames = np.stack([np.asarray(Image.open(file)) for file in files]) / 255
        else:
            self.frames = read_y4m(output)


def probe_text(tokenizer, prompts, encoder="", device="cpu"):
    request = {"tokenizer": str(tokenizer), "encoder": str(encoder), "device": device}
    result = subprocess.run(
        [BIN / "sparsp-text-probe"],
        input=json.dumps(request | {"prompts": prompts}),
        capture_output=True,
        encoding="utf-8",
    )
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def relative_error(actual, expected):
    assert np.shape(actual) == np.shape(expected)
    return np.linalg.norm(np.subtract(actual, expected)) / np.linalg.norm(expected)


def psnr(actual, expected):
    assert actual.shape == expected.shape
    return -10 * np.log10(np.mean((actual - expected) ** 2) + 1e-12)


def assert_agrees_in_fp32(video, expected):
    assert relative_error(video.latents, expected.latents) < 1e-3
    # Y4M's own rounding, in a build without FFmpeg, allows only about 52 dB.
    assert psnr(video.frames, expected.frames) > (55 if video.is_lossless else 50)


def cap_for(card, share, stage):
    libraries, wanted = (card[name + "_bytes"] for name in ("library", stage))
    margin = 1.02 if libraries else 1
    return f"{(libraries + share * (wanted - libraries)) * margin / 1024:.0f}KiB"


def cap_at(share, stage, **settings):
    """A --max-vram that leaves that share of what SparSP's buffers would like in the stage."""
    plan = run_json("generate", *as_options(settings), "--dry-run")["memory_plan"]
    return cap_for(plan["cards"][0], share, stage)


def cap_that_streams(folder, **settings):
    """A --max-vram under which Denoised streams weights. The range differs by device."""
    dry_run = ("generate", *as_options(settings), "--save-latents", folder / "none", "--dry-run")
    card = run_json(*dry_run)["memory_plan"]["cards"][0]
    refused, roomy = 0, 1
    for _ in range(8):
        share = (refused + roomy) / 2
        cap = cap_for(card, share, "denoise")
        result = run(*dry_run, "--max-vram", cap, "--json")
        if result.returncode != 0:
            refused = share
        elif json.loads(result.stdout)["memory_plan"]["streamed_bytes"] == 0:
            roomy = share
        else:
            return cap
    raise AssertionError(f"no cap makes it stream; the last gave: {result.stderr}")
