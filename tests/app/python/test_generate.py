import os
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest
from reference.pictures import draw_picture
from support.program import PACKAGES, Video, as_options, run_json

TINY = {"prompt": "a red circle", "width": 64, "height": 48, "frames": 5, "steps": 2}
TINY |= {"device": "cpu"}


def python(code, **options):
    environment = os.environ | {"PYTHONPATH": str(PACKAGES)}
    return subprocess.Popen([sys.executable, "-c", code], env=environment, text=True, **options)


def test_frames_are_those_of_the_command_line(sparsp, ffmpeg, tmp_path):
    seen = []
    frames = sparsp.generate(**TINY, seed=3, progress=lambda *step: seen.append(step))
    assert frames.dtype == np.uint8
    assert np.array_equal(frames / 255, Video(tmp_path, **TINY, seed=3).frames)
    assert ("denoise", 2, 2) in seen and seen[-1] == ("decode", 5, 5)


def test_a_file_is_that_of_the_command_line(sparsp, ffmpeg, tmp_path):
    made = sparsp.generate(**TINY, output=tmp_path / "new" / "我的 {seed}.mp4")
    assert made == tmp_path / "new" / "我的 0.mp4"
    run_json("generate", *as_options(TINY), "-o", tmp_path / "b.mp4")
    assert made.read_bytes() == (tmp_path / "b.mp4").read_bytes()


def test_a_batch_gives_its_files(sparsp, tmp_path):
    files = sparsp.generate(**TINY, seed=range(4, 6), output=tmp_path / "{seed}.y4m")
    assert files == sorted(tmp_path.iterdir()) and len({file.read_bytes() for file in files}) == 2


def test_a_picture_may_be_a_file_an_image_or_an_array(sparsp, models, tmp_path):
    picture = draw_picture(64, 48, 1)
    picture.save(tmp_path / "a.png")
    settings = TINY | {"model": models["wan-a14b-i2v"]}
    expected = sparsp.generate(**settings, image=tmp_path / "a.png")
    for image in (picture, np.asarray(picture)):
        assert np.array_equal(sparsp.generate(**settings, image=image), expected)
    other = draw_picture(64, 48, 2)
    assert not np.array_equal(sparsp.generate(**settings, image=other), expected)
    files = sparsp.generate(**settings, image=other, seed=[1, 2], output=tmp_path / "{seed}.y4m")
    assert [file.exists() for file in files] == [True, True]


def test_warnings_are_pythons(sparsp):
    with pytest.warns(UserWarning, match="rounded 60 to 64"):
        assert sparsp.generate(**TINY | {"width": 60}).shape == (5, 48, 64, 3)


@pytest.mark.parametrize(
    ("wrong", "kind", "words"),
    [
        ({"colour": "red"}, ValueError, "colour"),
        ({"width": "wide"}, ValueError, "width"),
        ({"steps": 0}, ValueError, "steps"),
        ({"seed": {}}, TypeError, "seed"),
        ({"seed": [1, 2]}, ValueError, "videos"),
        ({"device": "cuda:99"}, ValueError, "cuda"),
        ({"model": "./nowhere"}, ValueError, "nowhere"),
        ({"image": np.zeros((8, 8, 3))}, TypeError, "image.*float64"),
        ({"image": np.zeros((8, 8), np.uint8)}, ValueError, "image.*shape"),
        ({"image": np.zeros((0, 8, 3), np.uint8)}, ValueError, "image"),
        ({"output": "/dev/null/a.y4m"}, ValueError, "/dev/null"),
    ],
)
def test_what_is_wrong_is_named(sparsp, wrong, kind, words):
    with pytest.raises(kind, match=words):
        sparsp.generate(**TINY | wrong)


def test_an_exception_in_progress_stops_the_run(sparsp):
    with pytest.raises(ZeroDivisionError):
        sparsp.generate(**TINY | {"steps": 1000}, progress=lambda *_: 1 / 0)
    assert len(sparsp.generate(**TINY)) == 5


def test_other_threads_run_meanwhile(sparsp):
    started, stop = threading.Event(), threading.Event()

    def progress(*_):
        started.set()
        if stop.is_set():
            raise InterruptedError

    other = threading.Thread(target=lambda: started.wait() and stop.set())
    other.start()
    with pytest.raises(InterruptedError):
        sparsp.generate(**TINY | {"steps": 1000}, progress=progress)
    other.join()


def test_ctrl_c_raises_and_needs_no_pytorch(sparsp):
    code = f"""
import signal, sys, sparsp
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    sparsp.generate(**{TINY} | {{"steps": 1000}}, progress=lambda s, *_: print(s, flush=True))
except KeyboardInterrupt:
    print(len(sparsp.generate(**{TINY})), "torch" in sys.modules)
"""
    with python(code, stdout=subprocess.PIPE) as process:
        next(line for line in process.stdout if line == "denoise\n")
        process.send_signal(signal.SIGINT)
        assert process.stdout.read().endswith("5 False\n")
    assert process.returncode == 0
