import pytest
from support.program import has_ffmpeg, run_json


@pytest.fixture(scope="session")
def gpu():
    devices = run_json("devices")
    if not devices["cards"]:
        pytest.skip(devices["obstacle"])
    return "cuda:0"


@pytest.fixture(params=["cpu", "gpu"])
def device(request):
    return "cpu" if request.param == "cpu" else request.getfixturevalue("gpu")


@pytest.fixture(scope="session")
def ffmpeg():
    if not has_ffmpeg():
        pytest.skip("built without FFmpeg")
