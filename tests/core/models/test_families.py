"""Every family but plain Wan2.1, which test_against_diffusers.py covers."""

import random
from types import SimpleNamespace

import pytest
from reference.diffusers_run import run_diffusers
from reference.families import FAMILIES
from reference.pictures import draw_picture
from reference.vocabularies import draw_prompt
from support.program import (
    Denoised,
    Video,
    assert_agrees_in_fp32,
    assert_refused,
    psnr,
    relative_error,
    run,
)

CASES = {
    f"{name}{' from an image' * has_image}": (name, size, has_image)
    for name, family in FAMILIES.items()
    for *size, has_image in family.clips
}
SMALL = {
    "prompt": "a fox",
    "width": 64,
    "height": 32,
    "frames": 9,
    "steps": 3,
    "guidance": 3.0,
    "seed": 2,
}


@pytest.fixture(scope="module", params=CASES)
def case(request, models, tmp_path_factory):
    family, (width, height, frames), has_image = CASES[request.param]
    settings = {"prompt": draw_prompt(random.Random(family)), "width": width, "height": height}
    settings |= {"frames": frames, "steps": 4, "guidance": 4.0, "seed": 3}
    settings |= {} if family == "hunyuan" else {"negative_prompt": "blurry, flicker"}
    settings |= {"guidance_2": 3.0} if "a14b" in family else {}
    if has_image:
        settings["image"] = tmp_path_factory.mktemp("image") / "start.png"
        draw_picture(width * 3 // 2, height * 3 // 2).save(settings["image"])
    expected = run_diffusers(models[family], settings)
    return SimpleNamespace(
        family=family, settings=settings | {"model": models[family]}, expected=expected
    )


@pytest.mark.parametrize(("ranks", "strategy"), [(1, "auto"), (3, "sparsp"), (4, "auto")])
def test_fp32_agrees(case, ranks, strategy, device, tmp_path):
    options = {"device": device, "ranks": ranks, "strategy": strategy, "precision": "fp32"}
    assert_agrees_in_fp32(
        Video(tmp_path, sparsity="dense", **options, **case.settings), case.expected
    )


@pytest.mark.parametrize("ranks", [1, 3, 4])
def test_bf16_on_the_gpu_stays_within_twice_the_drift_of_diffusers(case, ranks, gpu, tmp_path):
    video = Video(tmp_path, device=gpu, ranks=ranks, sparsity="dense", **case.settings)
    latents, decibels = FAMILIES[case.family].drift
    assert relative_error(video.latents, case.expected.latents) < 2 * latents
    assert psnr(video.frames, case.expected.frames) > decibels - 6


def test_eight_bit_products_stay_within_their_rounding(case, device, tmp_path):
    options = {"device": device, "ranks": 3, "sparsity": "dense", "precision": "int8"}
    video = Denoised(tmp_path, **options, **case.settings)
    assert relative_error(video.latents, case.expected.latents) < 3 * FAMILIES[case.family].drift[0]


@pytest.mark.parametrize(
    ("family", "change"),
    [
        *(
            (name, {"prompt": "A red fox leaping over 清晨的山谷. " * 90})
            for name in ("hunyuan", "cogvideox-2b")
        ),
        *((name, {"prompt": ""}) for name in ("hunyuan", "cogvideox-2b")),
        *(("hunyuan", {"frames": frames}) for frames in (1, 13, 17, 25)),
        ("cogvideox-5b", {"frames": 1}),
        ("cogvideox-5b", {"steps": 7, "guidance": 1.0}),
        ("wan-a14b", {"guidance_2": 1.0}),
    ],
    ids=lambda value: str(value)[:24],
)
def test_edges_of_the_request_agree(models, family, change, tmp_path):
    options = {"model": models[family], "device": "cpu", "ranks": 2, "sparsity": "dense"}
    video = Video(tmp_path, **options, **SMALL | change)
    assert_agrees_in_fp32(video, run_diffusers(models[family], SMALL | change))


@pytest.mark.parametrize(
    ("pattern", "side", "frames", "strategies"),
    [
        ("auto:keep=0.3", 128, 13, ("auto", "ulysses", "gather")),
        ("top-k:keep=0.3", 96, 13, ("sparsp", "ring")),
        ("window:size=1x1x1", 128, 13, ("auto", "ring")),
        ("radial:decay=0.2", 128, 21, ("sparsp",)),
        ("svg:keep=0.05", 256, 5, ("auto",)),
    ],
)
def test_joint_attention_takes_every_pattern_and_strategy(
    models, pattern, side, frames, strategies, device, tmp_path
):
    settings = SMALL | {"width": side, "height": side, "frames": frames, "steps": 1}
    settings |= {"prompt": "A red fox leaping over 清晨的山谷. " * 9, "model": models["hunyuan"]}
    settings |= {"device": device, "precision": "fp32", "sparsity": f"{pattern},dense-layers=0"}
    alone = Denoised(tmp_path, **settings)
    assert alone.report["density"] < 1
    for strategy in strategies:
        spread = Denoised(tmp_path, ranks=3, strategy=strategy, **settings)
        assert relative_error(spread.latents, alone.latents) < 1e-3, strategy
        assert spread.report["bytes_moved"] == spread.report["planned_bytes"]


@pytest.mark.parametrize(
    ("family", "options", "words"),
    [
        ("wan-i2v", (), "needs a start image"),
        ("hunyuan", ("--guidance-2", 2), "second expert"),
        ("hunyuan", ("--preset", "distilled"), "is for Wan"),
        ("hunyuan", ("--sampler", "ddim"), "cannot be sampled with ddim"),
        ("cogvideox-2b", ("--sampler", "euler"), "use ddim"),
    ],
)
def test_what_a_family_cannot_do_is_refused(models, family, options, words):
    assert_refused(
        run("generate", "--model", models[family], "--prompt", "a", "--dry-run", *options), words
    )
