import numpy as np
import pytest
from support.program import Denoised, Video, psnr, relative_error, run_json

SETTINGS = {"prompt": "a green ring moving right", "width": 192, "height": 160, "frames": 25}
SETTINGS |= {"steps": 5, "precision": "fp32"}
PATTERNS = ["auto", "window:size=1x3x1", "radial", "spatial-temporal", "top-k:keep=0.4", "top-p"]
WAYS = [(2, "ring"), (3, "sparsp"), (4, "ulysses"), (5, "auto"), (8, "auto"), (3, "gather")]


@pytest.mark.parametrize("pattern", PATTERNS)
def test_latents_do_not_depend_on_strategy_or_ranks(pattern, device, tmp_path):
    alone = Denoised(tmp_path, sparsity=pattern, device=device, ranks=1, **SETTINGS)
    assert alone.report["density"] < 1
    for ranks, strategy in WAYS:
        video = Denoised(
            tmp_path, sparsity=pattern, device=device, ranks=ranks, strategy=strategy, **SETTINGS
        )
        assert relative_error(video.latents, alone.latents) < 1e-3, (ranks, strategy)
        assert video.report["density"] == pytest.approx(alone.report["density"], abs=1e-3)
        assert video.report["bytes_moved"] == video.report["planned_bytes"] > 0


@pytest.mark.parametrize("strategy", ["sparsp", "ulysses", "ring", "gather"])
def test_a_run_moves_what_sparsp_plan_says_for_its_mask(strategy, tmp_path):
    # 840 tokens make 14 blocks of 64, in three groups that sit apart in the sequence.
    groups = np.arange(14) % 3
    np.save(tmp_path / "a mask, 1.npy", groups[:, None] == groups[None, :])
    mask = tmp_path / "a mask, 1.npy"
    options = {"ranks": 3, "strategy": strategy, "guidance": 1, "device": "cpu"}
    report = Denoised(tmp_path, sparsity=mask, **options, **SETTINGS).report
    plan = run_json("plan", "--mask", mask, "--heads", 4, "--ranks", 3, "--strategy", strategy)
    calls, tile_bytes = 5 * 5, 64 * 64 * 4
    assert report["bytes_moved"] == plan["volume"] * calls * tile_bytes
    assert report["request"]["sparsity"].endswith(f",file={mask.name}")


def test_the_default_skips_blocks_reports_its_error_and_stays_close_to_exact(tmp_path):
    prompt = "an orange triangle moving down on a blue background"
    exact = Video(tmp_path, prompt=prompt, speed="exact")
    sparse = Video(tmp_path, prompt=prompt)
    assert (exact.report["density"], exact.report["mean_error"]) == (1, None)
    assert sparse.report["density"] < 0.8
    assert 0 < sparse.report["mean_error"] < sparse.report["highest_error"] <= 0.05
    assert psnr(sparse.frames, exact.frames) > 35


def test_a_looser_limit_keeps_fewer_blocks_and_a_pinned_budget_is_still_measured(tmp_path):
    tight, loose, pinned = (
        Denoised(tmp_path, sparsity=f"auto:{option}", **SETTINGS).report
        for option in ("error=0.02", "error=0.1", "keep=0.14")
    )
    assert tight["density"] > loose["density"] > pinned["density"] == pytest.approx(2 / 14)
    assert tight["highest_error"] <= 0.02 < loose["highest_error"] <= 0.1 < pinned["highest_error"]
