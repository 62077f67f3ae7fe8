import json
from collections import defaultdict
from itertools import pairwise

import numpy as np
from support.program import ROOT, TINY_VIDEO, Denoised, assert_refused, run, run_json

REQUEST = {"prompt": "a red circle moving left", "width": 128, "height": 96, "frames": 17}
REQUEST |= {"steps": 3, "ranks": 3, "strategy": "sparsp"}


def test_the_trace_holds_every_byte_and_fits_the_clock(device, tmp_path):
    recording, trace = tmp_path / "run.rec", tmp_path / "trace.json"
    video = Denoised(tmp_path, device=device, record=recording, **REQUEST)
    assert np.array_equal(video.latents, Denoised(tmp_path, device=device, **REQUEST).latents)
    summary = run_json("inspect", recording, "--perfetto", trace)
    assert (summary["complete"], summary["steps"]) == (True, 3)
    assert summary["devices"] == video.report["devices"]
    assert 0 < summary["seconds"] < video.report["seconds"]["denoise"]

    events = json.loads(trace.read_text())["traceEvents"]
    names = {(e["pid"], e["tid"]): e["args"]["name"] for e in events if e["name"] == "thread_name"}
    tracks, traffic, attended = defaultdict(list), np.zeros((3, 3), int), set()
    for event in (event for event in events if event["ph"] == "X"):
        track, details = (event["pid"], event["tid"]), event["args"]
        tracks[track].append((event["ts"], event["ts"] + event["dur"]))
        if event["name"] == "receive tiles":
            traffic[int(names[track].split()[-1]), event["pid"] - 1] += details["bytes"]
        if event["name"] == "attention":
            attended.add((event["pid"], details["step"], details["pass"], details["layer"]))
    assert traffic.tolist() == video.report["traffic"]
    assert len(attended) == 3 * 3 * 2 * 5
    for spans in tracks.values():
        assert all(begin <= end < later[0] + 0.01 for (begin, end), later in pairwise(spans))


def test_bad_paths_get_one_line_before_any_work(tmp_path):
    output = ("-o", tmp_path / "v.y4m")
    assert_refused(run("generate", *TINY_VIDEO, *output, "--record", "/dev/null/r"), "/dev/null")
    assert_refused(run("generate", *TINY_VIDEO, *output, "--record", output[1]), "two purposes")
    assert_refused(run("inspect", ROOT / "LICENSE", "--perfetto", tmp_path / "t"), "recording")
    assert not list(tmp_path.iterdir())
