import json
import os
import random
import signal
import subprocess
import time

import pytest
from reference.pictures import draw_picture
from support.program import as_options, assert_refused, command, run, run_json

SIZE = ("--width", 64, "--height", 48, "--frames", 5, "--steps", 4, "--device", "cpu")
RING = ("--prompt", "a red ring", *SIZE)


def statuses(*arguments, **options):
    return [job["status"] for job in run_json("generate", *arguments, **options)["jobs"]]


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("family", ["demo", "wan-a14b-i2v"])
def test_a_clip_of_a_batch_is_the_clip_alone_and_made_again(family, models, ffmpeg, tmp_path):
    """Ten clips make two groups, and the second model changes its experts in each."""
    draw_picture(80, 48).save(tmp_path / "cat.png")
    model = () if family == "demo" else ("--model", models[family], "--image", "cat.png")
    prompts = ("--prompt", "a red ring", "--prompt", "a blue box")
    batch = (*model, *prompts, *SIZE, "--seed", "4,9,1-3", "-o", "out/{prompt}/{seed}.mp4")
    assert statuses(*batch, cwd=tmp_path) == ["made"] * 10
    for prompt, seed in (("a red ring", 4), ("a red ring", 2), ("a blue box", 3)):
        clip = tmp_path / "out" / prompt.replace(" ", "-") / f"{seed}.mp4"
        alone = (*model, "--prompt", prompt, *SIZE, "--seed", seed, "-o", "alone.mp4")
        run_json("generate", *alone, cwd=tmp_path)
        run_json("generate", "--from", clip, "--device", "cpu", "-o", tmp_path / "again.mp4")
        for name in ("alone.mp4", "again.mp4"):
            assert (tmp_path / name).read_bytes() == clip.read_bytes(), name


@pytest.mark.parametrize(
    "output",
    [
        ("-o", "{seed}.mkv"),
        ("-o", "{seed}.y4m"),
        ("-o", "{seed}.png"),
        ("-o", "{seed}.mp4", "--no-metadata"),
        ("--save-latents", "{seed}.safetensors"),
    ],
    ids=" ".join,
)
def test_a_batch_that_is_run_again_makes_only_what_is_missing(output, ffmpeg, tmp_path):
    def again(*more):
        return statuses(*RING, *output, *more, cwd=tmp_path)

    assert again("--seed", "1-3") == ["made"] * 3
    max(tmp_path.glob("2*")).unlink()
    run_json("generate", *RING, *output, "--seed", 3, "--shift", 2, cwd=tmp_path)
    assert again("--seed", "1-4") == ["skipped", "made", "made", "made"]
    assert again("--seed", "1-4", "--dry-run") == ["skipped"] * 4
    assert again("--seed", "1,2", "--guidance", 2) == ["made"] * 2


@pytest.mark.parametrize("extension", ["mp4", "y4m"])
def test_a_killed_batch_ends_with_the_same_files(extension, models, ffmpeg, tmp_path):
    asked = (*RING, "--model", models["wan-a14b"], "--seed", "1-10", "--checkpoint-every", 0)
    asked += ("-o", f"{{seed}}.{extension}")
    (whole := tmp_path / "whole").mkdir()
    start = time.monotonic()
    run_json("generate", *asked, cwd=whole)
    seconds, rng = time.monotonic() - start, random.Random(extension)
    for turn in range(3):
        (folder := tmp_path / str(turn)).mkdir()
        for _ in range(2):
            with subprocess.Popen(command("generate", *asked, "-q"), cwd=folder) as process:
                time.sleep(rng.uniform(0.1, 0.8) * seconds)
                process.kill()
        finished = {path: path.stat().st_mtime_ns for path in folder.glob(f"*.{extension}")}
        assert statuses(*asked, cwd=folder).count("skipped") == len(finished)
        assert contents(folder) == contents(whole)
        assert all(path.stat().st_mtime_ns == then for path, then in finished.items())


def test_an_interrupted_batch_keeps_its_steps(tmp_path):
    asked = (*RING, "--steps", 40, "--seed", "1,2", "--checkpoint-every", 0, "-o", "{seed}.y4m")
    options = {"cwd": tmp_path, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command("generate", *asked), **options) as process:
        while not any(tmp_path.glob("*.checkpoint")) and process.poll() is None:
            time.sleep(0.001)
        process.send_signal(signal.SIGINT)
        assert "the same command goes on" in process.stderr.read()
    assert process.returncode == 130
    jobs = run_json("generate", *asked, cwd=tmp_path)["jobs"]
    assert [job["report"]["first_step"] > 0 for job in jobs] == [True, False]


def test_a_job_that_fails_does_not_stop_the_rest(models, tmp_path):
    jobs = [
        {"prompt": "a ring", "seed": [1, 2], "negative_prompt": "blue"},
        {"prompt": "a box", "image": "gone.png"},
        {"model": "/nowhere"},
        {"model": str(models["wan-14b"]), "sigmas": [1, 0.5], "steps": 2, "output": "own.y4m"},
        {"prompt": "a box", "frames": 99999},
        {"seed": "7..8", "no-metadata": True},
    ]
    (tmp_path / "jobs.json").write_text(json.dumps(jobs))
    asked = (*RING, "--jobs", "jobs.json", "-o", "{index}.y4m", "--report", "reports/{index}.json")
    result = run("generate", *asked, "--json", cwd=tmp_path)
    assert result.returncode == 2 and result.stderr.endswith("3 of 8 videos failed\n")
    ended = json.loads(result.stdout)["jobs"]
    assert [job["index"] for job in ended if job["status"] == "failed"] == [3, 4, 6]
    assert "gone.png" in ended[2]["error"] and "frames is 99999" in ended[5]["error"]
    assert {path.stem for path in tmp_path.glob("*.y4m")} == {"1", "2", "own", "7", "8"}
    request = json.loads((tmp_path / "reports/2.json").read_text())["request"]
    assert (request["prompt"], request["seed"], request["negative_prompt"]) == ("a ring", 2, "blue")


def test_a_file_of_jobs_reads_as_users_save_it(tmp_path):
    jobs = [{"prompt": 'a "ring"\n{seed} 雾', "seed": 2**64 - 1}, {"guidance": 2.5}]
    lines = "\r\n".join(json.dumps(job, ensure_ascii=False) for job in jobs)
    file = tmp_path / "jobs"
    asked = ("generate", *RING, "--jobs", file, "-o", tmp_path / "{prompt}.y4m", "--dry-run")
    for text in (json.dumps(jobs, indent=1), lines, f"\ufeff{lines}\r\n\r\n"):
        file.write_bytes(text.encode())
        shown = [(os.path.basename(j["output"]), j["seed"]) for j in run_json(*asked)["jobs"]]
        assert shown == [("a-ring-seed-雾.y4m", 2**64 - 1), ("a-red-ring.y4m", 0)]
    for data, words in (
        (lines.encode("utf-16"), "UTF-8"),
        (b"[]", "no jobs"),
        (b"a red ring", "job 1 of"),
        (b'{}\n{"steps": "many"}', "job 2 of"),
        (b'{"promt": "a"}', 'no option "promt"'),
        (b'{"lora": {"file": "a"}}', "list of them"),
        (b"[" * 100_000 + b"]" * 100_000, "must be an object"),
    ):
        file.write_bytes(data)
        assert_refused(run(*asked), words)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (("--seed", "1,2", "-o", "a.y4m"), "{seed}"),
        (("--seed", "1,2", "-o", "{seed}.y4m", "--report", "a.json"), "its own a.json"),
        (("--seed", "1,2"), "with -o"),
        (("--seed", "3-1"), "must rise"),
        (("--seed", "1,,2"), "--seed"),
        (("--seed", ""), "--seed"),
        (("--seed", f"0-{2**64 - 1}"), "up to 10000"),
        (("--seed", "1,2", "--resume", "a"), "one video"),
        (("-o", "a.y4m", "-o", "b.y4m"), "more than once"),
    ],
)
def test_a_batch_that_cannot_work_is_refused_whole(options, words, tmp_path):
    assert_refused(run("generate", *RING, *options, cwd=tmp_path), words)
    assert not contents(tmp_path)


def test_random_seeds_differ_and_are_told(tmp_path):
    asked = (*RING, "--seed", "random:3,-1", "-o", tmp_path / "{seed}.y4m")
    seeds = {str(job["seed"]) for job in run_json("generate", *asked)["jobs"]}
    assert len(seeds) == 4 and seeds == {path.stem for path in tmp_path.iterdir()}


def test_several_images_share_a_prompt_from_standard_input(models, tmp_path):
    for seed, name in enumerate(("{seed}", "b")):
        draw_picture(64, 48, seed).save(tmp_path / f"{name}.png")
    asked = ("--model", models["wan-a14b-i2v"], *SIZE, "--image", "{seed}.png", "b.png")
    asked += ("--prompt-file", "-", "-o", "{image}.y4m")
    jobs = run_json("generate", *asked, cwd=tmp_path, input="a fox\n")["jobs"]
    assert [job["report"]["request"]["prompt"] for job in jobs] == ["a fox"] * 2
    assert (tmp_path / "{seed}.y4m").read_bytes() != (tmp_path / "b.y4m").read_bytes()


def test_a_hundred_clips_take_no_more_memory_than_ten(tmp_path):
    def peak_kib(count):
        asked = (*RING, "--steps", 1, "--seed", f"1-{count}", "-o", f"{count}/{{seed}}.y4m", "-q")
        timed = ["/usr/bin/time", "-f", "%M", *command("generate", *asked)]
        return int(subprocess.run(timed, cwd=tmp_path, capture_output=True, check=True).stderr)

    assert peak_kib(100) < 1.05 * peak_kib(10)


@pytest.mark.parametrize(("cards", "splits"), [("1:0.1,1:0.1", False), ("1,1,1,1", True)])
def test_cards_take_a_clip_each_where_that_is_faster(cards, splits, models, monkeypatch, tmp_path):
    """Two clips leave two of four cards idle, but a slow link costs more."""
    settings = {"model": models["wan-a14b"], "prompt": "a fox", "width": 256, "height": 256}
    settings |= {"frames": 9, "steps": 2, "device": "cpu", "sparsity": "dense", "guidance": 1}
    asked = (*as_options(settings), "--seed", "1,2")
    run_json("generate", *asked, "-o", tmp_path / "one-{seed}.y4m")
    monkeypatch.setenv("SPARSP_PRETEND", cards)
    jobs = run_json("generate", *asked, "-o", tmp_path / "{seed}.y4m")["jobs"]
    used = [[c["takes_steps"] for c in job["report"]["memory_plan"]["cards"]] for job in jobs]
    assert all(sum(one) > 2 for one in used) if splits else used == [[True, False], [False, True]]
    for seed in (1, 2):
        pair = (tmp_path / f"{name}{seed}.y4m" for name in ("", "one-"))
        assert run_json("compare", *pair)["psnr"] > 55


def test_an_error_is_the_result_under_json():
    for arguments in (("generate", *RING, "--steps", 0, "--dry-run"), ("plan", "--nonsense")):
        result = run(*arguments, "--json")
        assert json.loads(result.stdout) == {"error": result.stderr[7:-1], "status": 2}
