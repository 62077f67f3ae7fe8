"""One GPU, which wrapped CUDA calls show as several."""

import json
import subprocess

import pytest
from reference.families import FAMILIES
from safetensors.numpy import load_file
from support.program import BIN, relative_error

PLENTY = 2**34


@pytest.fixture
def probe(gpu):
    program = BIN / "sparsp-cards-probe"
    if not program.exists():
        pytest.skip("it needs CUDA 13")

    def run(cards, last_bytes, **options):
        words = (f"{name.replace('_', '-')}={value}" for name, value in options.items())
        command = [program, str(cards), str(last_bytes), *words]
        return subprocess.run(command, capture_output=True, text=True, timeout=300)

    return run


@pytest.mark.parametrize("mistake", ["pointer", "stream", "event"])
def test_a_planted_mistake_is_caught(probe, mistake):
    result = probe(2, PLENTY, plant=mistake)
    assert result.returncode != 0
    assert "on card 1 is given something of card 0" in result.stderr


@pytest.mark.parametrize("family", [*FAMILIES, "h3"])
def test_every_family_runs_on_two_and_three(probe, family, models, tmp_path):
    side = 256 if family == "wan-5b" else 128  # for more than one block of tokens

    def generate(cards, last_bytes, strategy):
        file = tmp_path / f"{cards}.safetensors"
        options = {"model": models[family], "prompt": "a fox", "width": side, "height": side}
        options |= {"frames": 9, "steps": 3, "precision": "fp32", "sparsity": "auto:keep=0.5"}
        options |= {"ranks": cards, "strategy": strategy, "save_latents": file}
        result = probe(cards, last_bytes, **options)
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout), load_file(file)["latents"]

    alone, expected = generate(1, PLENTY, "auto")
    assert not alone["leaves_a_context"]
    # Beside its context, room for the libraries' workspaces and for one card's steps.
    small = 160 * 2**20 + alone["denoise_bytes"] - alone["library_bytes"]
    for cards, strategy in ((2, "gather"), (3, "auto")):
        spread, latents = generate(cards, small, strategy)
        assert relative_error(latents, expected) < 1e-3, cards
        assert spread["brightness"] == pytest.approx(alone["brightness"], rel=1e-3)
        assert spread["report"]["bytes_moved"] > 0
        assert not spread["leaves_a_context"]
