import os
from pathlib import Path

import huggingface_hub
import pytest
from support.hub_server import COMMIT, Hub
from support.program import DEMO, TINY_VIDEO, assert_refused, run, run_json

WEIGHTS = "folder/my 模型 #1.gguf"
PUBLISHED = "sentence-transformers/all-MiniLM-L6-v2"


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    for name in ("HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "HF_HUB_OFFLINE", "HF_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HF_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture
def hub(monkeypatch):
    server = Hub()
    server.files[WEIGHTS] = bytes(range(251)) * 1000
    monkeypatch.setenv("HF_ENDPOINT", server.url)
    if "needs libcurl" in run("pull", "org/none").stderr:
        pytest.skip("built without libcurl")
    yield server
    server.close()


def pull(name):
    return Path(run_json("pull", name)["path"])


def test_the_cache_is_shared_with_huggingface_hub(home, monkeypatch):
    options = {"repo_id": PUBLISHED, "cache_dir": home / "hub"}
    try:
        theirs = Path(huggingface_hub.hf_hub_download(filename="tokenizer.json", **options))
    except OSError as error:
        pytest.skip(f"cannot download {PUBLISHED}: {error}")
    with monkeypatch.context() as patch:
        patch.setenv("HF_HUB_OFFLINE", "1")
        assert pull(f"{PUBLISHED}/tokenizer.json") == theirs
    if "needs libcurl" in run("pull", f"{PUBLISHED}/config.json").stderr:
        pytest.skip("built without libcurl")
    inode = theirs.stat().st_ino
    ours = pull(PUBLISHED) / "model.safetensors"
    assert theirs.stat().st_ino == inode
    assert huggingface_hub.hf_hub_download(
        filename=ours.name, local_files_only=True, **options
    ) == str(ours)
    assert not huggingface_hub.scan_cache_dir(home / "hub").warnings
    assert run_json("inspect", ours)["parameters"] > 20e6


def test_a_hub_id_is_a_model_and_only_what_it_needs_is_fetched(hub, tmp_path):
    needed = {str(p.relative_to(DEMO)): p.read_bytes() for p in DEMO.rglob("*") if p.is_file()}
    extras = (
        "README.md",
        "assets/a.json",
        "vae/model.bin",
        "vae/diffusion_pytorch_model.fp16.safetensors",
    )
    hub.files |= needed | {name: name.encode() for name in extras}
    run_json("generate", "--model", "org/model", *TINY_VIDEO, "-o", tmp_path / "a.y4m")
    assert sorted(name for name, _ in hub.downloads()) == sorted(needed)
    hub.requests.clear()
    run_json("generate", "--model", "org/model", *TINY_VIDEO, "--dry-run")
    assert not hub.requests


@pytest.mark.parametrize(
    ("faults", "starts"),
    [
        (["cut"] * 7, [0, 125500, 188250, 219625, 235312, 243156, 247078, 249039]),
        (["cut", "no ranges"], [0, 125500]),
        ([429, 503], [0, 0, 0]),
        (["corrupt"], [0, 0]),
    ],
)
def test_a_download_survives_faults(hub, faults, starts):
    hub.faults[WEIGHTS] = list(faults)
    assert pull(f"org/model/{WEIGHTS}").read_bytes() == hub.files[WEIGHTS]
    assert [span for _, span in hub.downloads()] == [
        f"bytes={start}-" if start else None for start in starts
    ]


def test_a_later_pull_goes_on_where_one_failed(hub):
    hub.faults[WEIGHTS] = ["cut", 403]
    assert_refused(run("pull", f"org/model/{WEIGHTS}"), "HF_TOKEN")
    assert pull(f"org/model/{WEIGHTS}@{COMMIT}").read_bytes() == hub.files[WEIGHTS]
    assert hub.downloads()[-1] == (WEIGHTS, "bytes=125500-")


def test_a_file_that_stays_corrupt_is_not_kept(hub, home):
    hub.faults[WEIGHTS] = ["corrupt"] * 9
    result = run("pull", f"org/model/{WEIGHTS}")
    assert result.returncode == 1
    assert "checksum" in result.stderr
    assert not [*home.glob("hub/*/blobs/*"), *home.glob("hub/*/refs/*")]


def test_the_token_goes_to_the_hub_alone(hub, home):
    home.mkdir()
    (home / "token").write_text("hf_secret\n")
    hub.requests.clear()
    pull(f"org/model/{WEIGHTS}")
    assert {(is_storage, token) for is_storage, _, token, _ in hub.requests} == {
        (False, "Bearer hf_secret"),
        (True, None),
    }


@pytest.mark.parametrize(
    "path", ["../../../../out.json", "{folder}/out.json", "vae/../../../../../out.json"]
)
def test_no_listed_path_leaves_the_cache(hub, path, tmp_path):
    hub.files |= {"config.json": b"{}", path.format(folder=tmp_path): b"{}"}
    assert_refused(run("pull", "org/model"), "would leave the cache")
    assert not os.listdir(tmp_path)


def test_a_mistyped_path_is_not_sent_to_the_hub(hub, tmp_path):
    (tmp_path / "models").mkdir()
    hub.requests.clear()
    for path in ("models/wan", "lora/a.safetensors"):
        result = run("generate", "--prompt", "a", "--dry-run", "--model", path, cwd=tmp_path)
        assert_refused(result, f"no model at {path}")
    assert not hub.requests


def test_what_cannot_be_pulled_is_named(hub, monkeypatch):
    assert_refused(run("pull", "org/other"), "has no org/other")
    assert_refused(run("pull", "org/model"), f"org/model/{WEIGHTS}")
    for name in ("model", "org/model/../x", "org/model@../x"):
        assert_refused(run("pull", name), "no hub id")
    hub.files["model_index.json"] = b'{"_class_name": "FluxPipeline"}'
    assert_refused(run("pull", "org/model"), "FluxPipeline")
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert_refused(run("pull", "org/model"), "HF_HUB_OFFLINE")
