import json

import numpy as np
import pytest
from support.program import (
    TINY_VIDEO,
    Denoised,
    assert_refused,
    run,
    run_json,
)

REQUEST = {"prompt": "a red circle moving left", "width": 128, "height": 96, "frames": 17}
REQUEST |= {"steps": 3, "ranks": 3, "strategy": "sparsp", "sparsity": "dense"}


def test_peer_copies_give_the_bits_of_staged_ones(device, tmp_path):
    staged, peer = (
        Denoised(tmp_path, device=device, transport=name, **REQUEST) for name in ("staged", "peer")
    )
    assert staged.report["transport"] == "staged"
    assert np.array_equal(staged.latents, peer.latents)
    assert staged.report["traffic"] == peer.report["traffic"]


def test_measured_links_feed_the_planner(device, tmp_path):
    survey = run_json("devices", "--device", device, "--ranks", 2)
    assert [(pair["from"], pair["to"], pair["peer"]) for pair in survey["pairs"]] == [
        (0, 1, "works"),
        (1, 0, "works"),
    ]
    assert all(pair["staged_gb_per_second"] > 0 for pair in survey["pairs"])
    (tmp_path / "links.json").write_text(json.dumps(survey))
    plan = run_json("plan", "--model", "wan-1.3b-480p", "--topology", tmp_path / "links.json")
    assert plan["ranks"] == 2


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("--transport", "nccl", "--ranks", 2), "a card for each rank"),
        (("--timeout", 0), "above 0"),
    ],
)
def test_what_cannot_be_joined_gets_one_line(arguments, words, tmp_path):
    output = ("--device", "cpu", "-o", tmp_path / "v.y4m")
    assert_refused(run("generate", *TINY_VIDEO, *arguments, *output), words)
