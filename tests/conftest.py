import sys
from importlib import import_module

import pytest
from support.program import PACKAGES, has_ffmpeg, run_json


@pytest.fixture(scope="session", autouse=True)
def own_state_folder(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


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


@pytest.fixture(scope="session")
def sparsp():
    """The Python package, from the build folder."""
    if not list(PACKAGES.glob("sparsp/_native*")):
        pytest.skip("built without SPARSP_PYTHON")
    sys.path.insert(0, str(PACKAGES))
    return import_module("sparsp")


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    """A tiny model of each family, with four heads."""
    from reference.checkpoints import write_tiny_model
    from reference.h3 import write_tiny_h3

    class Models(dict):
        def __missing__(self, family):
            folder = tmp_path_factory.mktemp(family)
            self[family] = (
                write_tiny_h3(folder) if family == "h3" else write_tiny_model(folder, 3, 4, family)
            )
            return self[family]

    return Models()
