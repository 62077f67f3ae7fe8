import json

import numpy as np
import pytest
from reference.plans import count_plan
from support.program import DEMO, assert_refused, run, run_json


@pytest.fixture
def mask(tmp_path):
    """Bands of four widths, and a last block of text."""
    distance = np.abs(np.subtract.outer(np.arange(81), np.arange(81)))
    kept = np.stack([distance <= width for width in (1, 4, 12, 30)])
    kept[:, -1, :] = kept[:, :, -1] = True
    np.save(tmp_path / "mask.npy", kept)
    return tmp_path / "mask.npy"


@pytest.mark.parametrize("strategy", ["auto", "sparsp"])
def test_the_printed_plan_has_the_printed_volume_and_is_balanced(mask, strategy):
    plan = run_json(
        "plan", "--mask", mask, "--text-blocks", 1, "--ranks", 3, "--strategy", strategy
    )
    counted = count_plan(plan, np.load(mask))
    assert plan["split_rows"] == [80]
    assert counted.volume == pytest.approx(plan["volume"])
    assert counted.is_balanced


def test_the_table_shows_every_strategy_and_calls_its_times_predicted(mask):
    text = run("plan", "--mask", mask, "--ranks", 4).stdout
    for words in ("auto", "sparsp", "ulysses", "ring", "busiest link", "predicted", "not measured"):
        assert words in text


def test_a_described_topology_sets_each_ranks_share(mask, tmp_path):
    ranks = [{"tflops": tflops, "link_gb_per_second": 20} for tflops in (200, 100, 100)]
    (tmp_path / "box.json").write_text(json.dumps({"version": 1, "ranks": ranks}))
    plan = run_json(
        "plan", "--mask", mask, "--topology", tmp_path / "box.json", "--strategy", "auto"
    )
    assert count_plan(plan, np.load(mask), shares=(2, 1, 1)).is_balanced


RANK = {"tflops": 100, "link_gb_per_second": 20}


@pytest.mark.parametrize(
    ("topology", "words"),
    [
        ({"rank": [RANK]}, ('"rank"', '"ranks"')),
        ({"ranks": [RANK], "pair_gb_per_sec": [[0]]}, ('"pair_gb_per_second"',)),
        ({"ranks": [RANK, RANK | {"sharedLink": 0}]}, ("ranks[1]", "sharedLink", "shared_link")),
        ({"ranks": [{"TFLOPS": 1, "link_gb_per_second": 2}]}, ('"TFLOPS"', '"tflops"')),
        ({"ranks": [{"tflops": 1}]}, ('lacks "link_gb_per_second"',)),
        ({"ranks": [RANK | {"tflops": "100"}]}, ('"tflops"', "number")),
        ({"ranks": [RANK | {"tflops": 0}]}, ('"tflops"', "positive")),
        ({"ranks": [RANK | {"shared_link": True}]}, ('"shared_link"', "number")),
        ({"ranks": RANK}, ('"ranks"', "list")),
        ({"ranks": [4090]}, ("ranks[0]", "object")),
        ({"ranks": []}, ('no "ranks"',)),
        ({"ranks": [RANK], "version": "1"}, ('"version"',)),
        ({"ranks": [RANK] * 2, "pair_gb_per_second": 8}, ('"pair_gb_per_second"',)),
        ({"ranks": [RANK] * 2, "pair_gb_per_second": [[0, 8], [8]]}, ("2 rows of 2",)),
    ],
)
def test_a_mistake_in_a_topology_is_named(mask, topology, words, tmp_path):
    (tmp_path / "box.json").write_text(json.dumps(topology))
    result = run("plan", "--mask", mask, "--ranks", 2, "--topology", tmp_path / "box.json")
    assert_refused(result, "box.json", *words)


def test_a_topology_may_come_from_windows_but_only_as_utf8(mask, tmp_path):
    topology = {"comment": "Büro", "ranks": [RANK, RANK | {"tflops": 300}]}
    text = json.dumps(topology, indent=2, ensure_ascii=False)
    file = tmp_path / "box.json"
    arguments = ("plan", "--mask", mask, "--topology", file, "--strategy", "auto")
    file.write_text(text, "utf-8-sig", newline="\r\n")
    assert count_plan(run_json(*arguments), np.load(mask), shares=(1, 3)).is_balanced
    for encoding in ("utf-16", "utf-16-le", "cp1252"):
        file.write_text(text, encoding)
        assert_refused(run(*arguments), "box.json", "not UTF-8")


def test_a_misspelt_default_of_a_model_is_named(tmp_path):
    for part in DEMO.iterdir():
        if part.name != "sparsp.json":
            (tmp_path / part.name).symlink_to(part)
    (tmp_path / "sparsp.json").write_text('{"defaults": {"hieght": 64}}')
    assert_refused(run("inspect", tmp_path), "sparsp.json", '"hieght"', '"height"')


def test_numpy_layouts_give_the_same_plan(mask, tmp_path):
    kept = np.load(mask)[2] & np.tri(81, k=3, dtype=bool)
    volumes = set()
    for array in (kept, kept[None], np.asfortranarray(kept[None]), kept.astype(np.uint8)):
        np.save(tmp_path / "other.npy", array)
        plan = run_json("plan", "--mask", tmp_path / "other.npy", "--heads", 3, "--ranks", 2)
        volumes.add(plan["volume"])
        assert count_plan(plan, kept).volume == plan["volume"]
    assert len(volumes) == 1


def test_a_model_needs_only_its_configs_and_more_cards_are_predicted_faster(tmp_path):
    for file in ("model_index.json", "transformer/config.json", "vae/config.json"):
        (tmp_path / file).parent.mkdir(exist_ok=True)
        (tmp_path / file).write_bytes((DEMO / file).read_bytes())
    assert len(run_json("plan", "--model", tmp_path, "--ranks", 2)["home"]) == 256

    plans = [
        run_json("plan", "--model", "wan-1.3b-480p", "--ranks", ranks) for ranks in (1, 2, 4, 64)
    ]
    seconds = [plan["predicted_seconds"] for plan in plans]
    assert seconds == sorted(seconds, reverse=True)
    assert plans[1]["guidance_split"] and plans[1]["bytes"] == 0


def plan_clip(gpus, *more):
    return run_json(
        "plan", "--model", "wan-14b-720p", "--preset", "distilled", "--gpus", gpus, *more
    )


def test_a_clip_has_phases_memory_and_a_gain_for_each_card():
    one, two = plan_clip("4090"), plan_clip("4090:x16,4090:x4")
    assert (one["cards_used"], two["cards_used"]) == (1, 2)
    clip = two["clip"]
    total = clip["seconds"].pop("total")
    assert sum(clip["seconds"].values()) == pytest.approx(total)
    assert clip["gains"][1] == pytest.approx(one["clip"]["seconds"]["total"] / total)
    assert 1.2 < clip["gains"][1] < 2
    assert (
        clip["weights_fit"]
        and not plan_clip("4090", "--precision", "bf16", "--max-vram", 12)["clip"]["weights_fit"]
    )


def test_a_card_in_too_slow_a_slot_is_not_used():
    plan = plan_clip("5090,3060:gen3x1")
    assert plan["cards_used"] == 1
    assert "cuda:1 is left out" in plan["clip"]["notes"][0]


def test_a_clip_that_cannot_fit_says_why():
    plan = plan_clip("4090", "--max-vram", 1)
    assert plan["cards_used"] == 0
    assert "is allowed" in plan["clip"]["obstacle"]


@pytest.mark.parametrize("gpus", ["4090,4090", "4090,3090:gen3x4", "5090,4090:x4,4090:x4"])
@pytest.mark.parametrize("model", ["wan-14b-480p", "cogvideox-2b", DEMO])
def test_auto_never_loses_by_its_own_prediction(model, gpus):
    plan = run_json("plan", "--model", model, "--gpus", gpus, "--guidance", 1)
    seconds = {name: figures["predicted_seconds"] for name, figures in plan["strategies"].items()}
    assert seconds["auto"] == min(seconds.values())


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((), "--ranks"),
        (("--gpus", "4090:x3"), "gen3x4"),
        (("--ranks", 65), "1 to 64"),
        (("--ranks", 2, "--heads", 5), "4 heads, not 5"),
        (("--ranks", 2, "--text-blocks", 81), "cannot be text"),
        (("--gpus", "4090,voodoo"), "voodoo"),
        (("--gpus", "4090,3090", "--ranks", 3), "2 cards"),
        (("--ranks", 2, "--model", "wan-14b-720p"), "excludes"),
    ],
)
def test_a_bad_request_gets_one_line(mask, arguments, words):
    assert_refused(run("plan", "--mask", mask, *arguments), words)


@pytest.mark.parametrize(
    ("array", "words"),
    [
        (np.ones((4, 4)), "astype(bool)"),
        (np.ones((4, 5), bool), "shape (4,5)"),
        (np.ones(4, bool), "shape"),
    ],
)
def test_an_array_that_is_no_mask_gets_one_line(array, words, tmp_path):
    np.save(tmp_path / "a.npy", array)
    assert_refused(run("plan", "--mask", tmp_path / "a.npy", "--ranks", 2), words)


def test_a_truncated_mask_gets_one_line(mask):
    mask.write_bytes(mask.read_bytes()[:-1])
    assert_refused(run("plan", "--mask", mask, "--ranks", 2), "its shape needs")
