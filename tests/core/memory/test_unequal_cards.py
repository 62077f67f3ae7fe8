"""Runs on pretended cards, which fail whenever memory or an event is used on the wrong one."""

import json
import re

import numpy as np
import pytest
from reference.checkpoints import write_tiny_model
from reference.families import FAMILIES
from reference.pictures import draw_picture
from support.program import (
    Denoised,
    Video,
    as_options,
    assert_refused,
    psnr,
    relative_error,
    run,
    run_json,
)

GIB = 2**30
SMALL = {"prompt": "a fox", "width": 96, "height": 64, "frames": 9, "steps": 3, "precision": "fp32"}


@pytest.fixture
def pretend(monkeypatch, device):
    """Takes each card's speed, link and so on."""

    def cards(*all):
        unit = 1 if device == "cpu" else 16
        texts = (":".join(map(str, (int(unit * speed), *rest))) for speed, *rest in all)
        monkeypatch.setenv("SPARSP_PRETEND", ",".join(texts))

    return cards


def planned_cards(**settings):
    return run_json("generate", *as_options(settings), "--dry-run")["memory_plan"]["cards"]


def gibibytes_for(card, needed):
    libraries = card["library_bytes"]
    return (libraries + needed) * (1.02 if libraries else 1) / GIB


def add_small_card(pretend, others, settings):
    """Returns its memory: about the least that is accepted."""
    pretend(*others, (1, 3))
    card = planned_cards(**settings)[-1]
    for share in (0.5, 0.7, 0.9, 1):
        memory = gibibytes_for(card, share * (card["denoise_bytes"] - card["library_bytes"]))
        pretend(*others, (1, 3, memory))
        if run("generate", *as_options(settings), "--dry-run").returncode == 0:
            return memory
    raise AssertionError("it does not fit what its own plan takes")


@pytest.mark.parametrize("family", [*FAMILIES, "h3"])
def test_every_family_runs_beside_a_small_card(family, models, pretend, device, tmp_path):
    settings = SMALL | {"model": models[family], "device": device, "sparsity": "auto:keep=0.5"}
    if "i2v" in family:
        settings["image"] = tmp_path / "start.png"
        draw_picture(96, 64).save(settings["image"])
    alone = Video(tmp_path, **settings)
    for others, strategy in (([(2, 6)], "gather"), ([(1, 6), (1, 12)], "auto")):
        spread = settings | {"ranks": len(others) + 1, "strategy": strategy}
        memory = add_small_card(pretend, others, spread)
        video = Video(tmp_path / strategy, **spread)
        *roomy, small = video.report["memory_plan"]["cards"]
        assert not any(card["streamed_bytes"] for card in roomy)
        assert small["streamed_bytes"] > 0 or family != "wan-14b"
        assert video.report["peak_memory_bytes"][-1] <= memory * GIB
        assert video.report["transport"] == "staged"
        assert relative_error(video.latents, alone.latents) < 1e-3, strategy
        assert psnr(video.frames, alone.frames) > 45


@pytest.mark.parametrize("device", ["cpu"])
@pytest.mark.parametrize(
    ("card", "words"), [((1, 0.02), "would take"), ((1, 6, 1e-4), "they need")]
)
def test_a_card_that_does_not_help_is_left_out(card, words, pretend, device, tmp_path):
    settings = SMALL | {"prompt": "a red ring", "device": device, "guidance": 1}
    alone = Video(tmp_path, **settings)
    pretend(card, (2, 20))
    video = Video(tmp_path / "two", **settings)
    (warning,) = video.report["warnings"]
    assert warning.startswith("cuda:0 is left out of the steps") and words in warning
    assert [card["takes_steps"] for card in video.report["memory_plan"]["cards"]] == [False, True]
    assert video.report["traffic"] == [[0, 0], [0, 0]]
    assert relative_error(video.latents, alone.latents) < 1e-3


@pytest.mark.parametrize("sparsity", ["auto:keep=0.2", "top-k:dense-steps=0"])
def test_gather_takes_more_pieces_on_a_slow_link(sparsity, pretend, device, tmp_path):
    settings = SMALL | {"prompt": "a red ring", "width": 320, "height": 320, "frames": 33}
    settings |= {"steps": 2, "guidance": 1, "device": device, "sparsity": sparsity}
    alone = Denoised(tmp_path, **settings)
    # Only a sliver of a GPU is slow enough at the demo model for any link to have time.
    speed = 1 if device == "cpu" else 1 / 8
    sends = {}
    for link in (0.02, 20):
        pretend((speed, link), (speed, link))
        recording, trace = tmp_path / f"{link}.sparsp", tmp_path / f"{link}.json"
        pair = Denoised(tmp_path, **settings, ranks=2, strategy="gather", record=recording)
        assert relative_error(pair.latents, alone.latents) < 1e-3
        run_json("inspect", recording, "--perfetto", trace)
        events = json.loads(trace.read_text())["traceEvents"]
        sends[link] = sum(event["name"] == "send tiles" for event in events)
    assert sends[0.02] > sends[20] > 0


def test_cards_that_are_asked_for_are_used_or_refused(pretend, device):
    pretend((1, 6), (1, 6, 1e-4))
    options = as_options(SMALL | {"device": device, "ranks": 2})
    assert_refused(run("generate", *options, "--dry-run"), "cuda:1")


def test_a_second_card_adds_memory_under_guidance(monkeypatch, tmp_path):
    settings = SMALL | {"prompt": "a red ring", "width": 512, "height": 512, "frames": 81}
    settings |= {"device": "cpu", "save_latents": tmp_path / "a"}
    monkeypatch.setenv("SPARSP_PRETEND", "1:6,1:6")
    halves = planned_cards(**settings)[0]["denoise_bytes"]
    tight = planned_cards(**settings, max_vram=f"{0.6 * halves / 1024:.0f}KiB")
    assert [card["takes_steps"] and not card["streamed_bytes"] for card in tight] == [True, True]


@pytest.mark.parametrize("share", [1, 0.6])
def test_the_second_expert_loads_beside_the_first(share, models, pretend, device, tmp_path):
    # The first expert's steps must far outlast the loading, on a busy computer too.
    settings = SMALL | {"model": models["wan-a14b"], "device": device, "steps": 40, "ranks": 2}
    pretend((1, 6), (1, 6))
    expected = Denoised(tmp_path, **settings)
    plan = expected.report["memory_plan"]
    card = plan["cards"][0]
    # A card may finish its steps before the host has read the files.
    assert expected.report["peak_memory_bytes"][0] > 2 * plan["resident_bytes"] or device != "cpu"
    needed = (
        card["denoise_bytes"] - card["library_bytes"] - (1 - share) * plan["resident_bytes"] * 2
    )
    pretend(*[(1, 6, gibibytes_for(card, needed))] * 2)
    video = Denoised(tmp_path / "tight", **settings)
    assert video.report["warnings"] == expected.report["warnings"]
    assert np.array_equal(video.latents, expected.latents)


@pytest.mark.parametrize("device", ["cpu"])
def test_a_run_goes_on_when_another_program_takes_memory(pretend, device, tmp_path):
    settings = SMALL | {"prompt": "a red ring", "width": 192, "height": 192, "device": device}
    pretend((1, 6))
    roomy = Video(tmp_path, **settings)
    card = roomy.report["memory_plan"]["cards"][0]
    needed = card["peak_bytes"] - card["library_bytes"]
    memory = gibibytes_for(card, 1.01 * needed)
    pretend((1, 6, memory, 0.15 * needed / GIB))
    video = Video(tmp_path / "tight", **settings)
    assert "ran out of memory" in video.report["warnings"][0]
    assert psnr(video.frames, roomy.frames) > 50


def test_a_bad_pretence_is_named(monkeypatch):
    monkeypatch.setenv("SPARSP_PRETEND", "1:fast")
    assert_refused(run("devices"), "SPARSP_PRETEND", "1:fast")


def test_a_refusal_quotes_the_least_memory_that_would_do(tmp_path):
    model = write_tiny_model(tmp_path / "model", 1, 2, "wan-a14b", num_layers=12)
    settings = SMALL | {"model": model, "device": "cpu", "ranks": 2, "guidance": 3.0}
    settings |= {"width": 64, "frames": 5}

    def under(mebibytes):
        cap = f"{mebibytes * 1024:.0f}KiB"
        return run("generate", *as_options(settings), "--dry-run", "--max-vram", cap)

    need = float(re.search(r"needs ([\d.]+) MiB on cpu to denoise", under(5).stderr)[1])
    assert "to denoise" in under(need - 0.1).stderr
    assert "to denoise" not in under(need + 0.1).stderr
