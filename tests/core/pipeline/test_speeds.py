import signal

import numpy as np
import pytest
from reference.diffusers_run import run_diffusers
from safetensors.numpy import load_file
from support.interrupted import steps_done, under_way
from support.program import (
    DEMO,
    Denoised,
    as_options,
    assert_refused,
    relative_error,
    run,
    run_json,
)

CLIP = {"prompt": "a green ring moving right", "width": 128, "height": 96, "frames": 17}
CLIP |= {"steps": 40, "seed": 2, "guidance": 2}


def resolved(*arguments):
    request = run_json("generate", *as_options(CLIP), *arguments, "--dry-run")["request"]
    return request["sparsity"], request["step_cache"], request["precision"]


def test_a_speed_stands_for_its_options(device):
    full = "fp32" if device == "cpu" else "bf16"
    assert resolved("--speed", "exact", "--device", device) == ("dense", 0, full)
    assert resolved("--speed", "balanced") == resolved() == resolved("--sparsity", "auto")
    sparsity, step_cache, _ = resolved()
    assert "keep=0.1,error=0.05," in sparsity and step_cache == 0
    sparsity, step_cache, _ = resolved("--speed", "fast")
    assert "keep=0.1,error=0.15," in sparsity and step_cache == 0.05


@pytest.mark.parametrize("speed", ["exact", "fast"])
def test_a_flag_wins_over_the_speed_on_either_side_of_it(speed):
    flags = ("--sparsity", "radial", "--step-cache", 0.125, "--precision", "int8")
    expected = resolved(*flags)
    assert expected[0].startswith("radial") and expected[1:] == (0.125, "int8")
    assert resolved("--speed", speed, *flags) == resolved(*flags, "--speed", speed) == expected


class EasyCache:
    """The published rule, around Diffusers' transformer. The prompt's pass comes first."""

    def __init__(self, threshold):
        self.threshold, self.calls, self.skipped, self.change = threshold, 0, 0, 0
        self.residuals, self.computed = {}, []

    def wrap(self, pipeline):
        self.forward, pipeline.transformer.forward = pipeline.transformer.forward, self

    def __call__(self, hidden_states, **others):
        step, branch = divmod(self.calls, 2)
        self.calls += 1
        if branch == 0:
            self.skips = self.decide(step, hidden_states)
            self.skipped += self.skips
        if self.skips:
            return (hidden_states + self.residuals[branch],)
        (output,) = self.forward(hidden_states=hidden_states, **others)
        self.residuals[branch] = output - hidden_states
        if branch == 0:
            self.computed.append((hidden_states, output))
            self.change = 0
        return (output,)

    def decide(self, step, sample):
        if step >= 2:
            (old_input, old_output), (new_input, new_output) = self.computed[-2:]
            rate = (new_output - old_output).abs().mean() / (new_input - old_input).abs().mean()
            self.change += rate * (sample - self.sample).abs().mean() / new_output.abs().mean()
        self.sample = sample
        return bool(CLIP["steps"] // 5 <= step < CLIP["steps"] - 1 and self.change < self.threshold)


def test_the_step_cache_follows_easycache(device, tmp_path):
    cache = EasyCache(0.05)
    expected = run_diffusers(DEMO, CLIP, prepare=cache.wrap)
    options = {"sparsity": "dense", "precision": "fp32", "device": device}
    made = Denoised(tmp_path, step_cache=0.05, record=tmp_path / "rec", **options, **CLIP)
    assert made.report["cached_steps"] == cache.skipped > 5
    assert relative_error(made.latents, expected.latents) < 1e-4
    assert run_json("inspect", tmp_path / "rec")["complete"]


def test_each_expert_computes_two_steps_before_one_is_skipped(models, tmp_path):
    settings = {"model": models["wan-a14b"], "prompt": "a", "width": 32, "height": 32, "frames": 1}
    settings |= {"steps": 20, "shift": 8, "device": "cpu"}
    report = Denoised(tmp_path, step_cache=1, **settings).report
    assert 0 < report["cached_steps"] <= 20 - 4 - 2 - 1


def test_a_fast_run_that_is_killed_again_and_again_changes_no_bit(device, tmp_path):
    settings = CLIP | {"speed": "fast", "steps": 60, "device": device, "ranks": 2}
    whole = Denoised(tmp_path / "whole", **settings)
    assert whole.report["cached_steps"] > 10 and whole.report["density"] < 1
    checkpoint = tmp_path / "a.y4m.checkpoint"
    arguments = (*as_options(settings), "--resume", checkpoint, "-o", "a.y4m")
    while steps_done(checkpoint) < 30:
        with under_way(checkpoint, *arguments) as process:
            process.kill()
        assert process.returncode == -signal.SIGKILL
    other = run("generate", "--resume", checkpoint, "--speed", "balanced", "--dry-run")
    assert_refused(other, "another video")
    report = run_json("generate", *arguments, "--save-latents", "end", cwd=tmp_path)
    assert report["cached_steps"] > 0
    assert np.array_equal(load_file(tmp_path / "end")["latents"], whole.latents)
