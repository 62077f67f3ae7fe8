"""Files of each format version, which every later release must open."""

import shutil
from pathlib import Path

from support.program import Denoised, relative_error, run_json

HERE = Path(__file__).parent


def test_a_checkpoint_of_version_1_resumes(tmp_path):
    resumed = Denoised(
        tmp_path, resume=shutil.copy(HERE / "version-1.checkpoint", tmp_path), device="cpu"
    )
    assert resumed.report["first_step"] == 3
    settings = {"width": 32, "height": 32, "frames": 1, "steps": 30, "sampler": "unipc", "seed": 3}
    whole = Denoised(tmp_path, prompt="a red ring", device="cpu", **settings)
    assert relative_error(resumed.latents, whole.latents) < 1e-3


def test_a_recording_of_version_1_opens_whole():
    shown = run_json("inspect", HERE / "version-1.rec")
    assert (shown["complete"], shown["spans"], shown["bytes_moved"]) == (True, 408, 1_310_720)
