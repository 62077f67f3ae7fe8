import json
import os
import time
from pathlib import Path

import huggingface_hub
import pytest
from huggingface_hub.errors import HFValidationError
from huggingface_hub.utils import validate_repo_id
from support.hub_server import COMMIT, Hub
from support.program import DEMO, TINY_VIDEO, assert_refused, run, run_json

WEIGHTS = "folder/my 模型 #1.gguf"
PUBLISHED = "sentence-transformers/all-MiniLM-L6-v2"


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    for name in ("HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "HF_HUB_OFFLINE", "HF_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    for name in ("HF_HUB_DISABLE_IMPLICIT_TOKEN", "TRANSFORMERS_OFFLINE"):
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


def demo_files():
    return {str(p.relative_to(DEMO)): p.read_bytes() for p in DEMO.rglob("*") if p.is_file()}


def dry_run(*arguments, **options):
    return run("generate", "--prompt", "a", "--dry-run", *arguments, **options)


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
    needed = demo_files()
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
        ([503] * 5, [0] * 6),
        (["corrupt"], [0, 0]),
    ],
)
def test_a_download_survives_faults(hub, faults, starts):
    hub.faults[WEIGHTS] = list(faults)
    assert pull(f"org/model/{WEIGHTS}").read_bytes() == hub.files[WEIGHTS]
    assert [span for _, span in hub.downloads()] == [
        f"bytes={start}-" if start else None for start in starts
    ]


def test_a_rate_limit_is_waited_out(hub):
    hub.faults[WEIGHTS] = ["rate limit"]
    start = time.monotonic()
    assert pull(f"org/model/{WEIGHTS}").read_bytes() == hub.files[WEIGHTS]
    assert time.monotonic() - start >= 2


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


@pytest.mark.parametrize(("value", "is_sent"), [("1", False), ("True", False), ("0", True)])
def test_the_token_can_be_withheld(hub, monkeypatch, value, is_sent):
    monkeypatch.setenv("HF_TOKEN", "hf_secret")
    monkeypatch.setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", value)
    hub.requests.clear()
    pull(f"org/model/{WEIGHTS}")
    assert any(token for _, _, token, _ in hub.requests) == is_sent


@pytest.mark.parametrize(
    ("option", "path"),
    [
        ("--model", "here/wan"),
        ("--model", "dangling/wan"),
        ("--model", "ComfyUI/models"),
        ("--model", "ComfyUI_windows_portable/ComfyUI/models"),
        ("--model", "ai/ComfyUI/models/diffusion_models/wan.safetensors"),
        ("--model", "mine/models/diffusion_models/wan.safetensors"),
        ("--model", "mine/video/Wan2.1-T2V"),
        ("--model", "mine/wan/"),
        ("--model", "./mine/wan"),
        ("--model", "~/wan"),
        ("--vae", "mine/vae.SAFETENSORS"),
        ("--lora", "mine/dance@2.safetensors"),
        ("--lora", "loras/private/x.safetensors"),
        ("--lora", "Downloads/private/x.safetensors"),
    ],
)
def test_a_mistyped_path_is_not_sent_to_the_hub(hub, option, path, tmp_path):
    (tmp_path / "here").mkdir()
    (tmp_path / "dangling").symlink_to("unmounted")
    hub.requests.clear()
    assert_refused(dry_run(option, path, cwd=tmp_path), path)
    assert not hub.requests


@pytest.mark.parametrize(
    "name", ["a/b--c", "a/b..c", "a/b.", "a-/b", "a/b.git", "a/café", "a/b c", "a/" + "b" * 97]
)
def test_what_huggingface_hub_takes_for_no_id_is_not_sent(hub, name, tmp_path):
    with pytest.raises(HFValidationError):
        validate_repo_id(name)
    hub.requests.clear()
    assert_refused(run("pull", name), "no hub id")
    assert_refused(dry_run("--model", name, cwd=tmp_path), name)
    assert not hub.requests


def test_a_revision_marks_an_id_that_looks_like_a_path(hub, tmp_path):
    hub.name, hub.files = "models/wan", demo_files()
    (tmp_path / "models").mkdir()
    hub.requests.clear()
    assert_refused(run("pull", "models/wan"), "@main")
    assert not hub.requests
    assert dry_run("--model", "models/wan@main", cwd=tmp_path).returncode == 0


def test_a_name_that_is_neither_here_nor_on_the_hub_is_named_as_both(hub, tmp_path, monkeypatch):
    local = tmp_path / "mine" / "wan"
    assert_refused(dry_run("--model", "mine/wan", cwd=tmp_path), local, "the hub has no mine/wan")
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert_refused(dry_run("--model", "mine/wan", cwd=tmp_path), local, "HF_HUB_OFFLINE")


@pytest.mark.parametrize(
    ("lost", "named"),
    [
        ("model_index.json", None),
        ("scheduler/scheduler_config.json", None),
        ("tokenizer/tokenizer.json", None),
        ("transformer/config.json", None),
        ("text_encoder/model-00001-of-00001.safetensors", None),
        ("vae/diffusion_pytorch_model.safetensors", "vae/*.safetensors"),
    ],
)
def test_an_offline_pull_names_what_the_cache_lacks(hub, lost, named, monkeypatch):
    shard = "model-00001-of-00001.safetensors"
    hub.files = demo_files()
    hub.files[f"text_encoder/{shard}"] = hub.files.pop("text_encoder/model.safetensors")
    index = {"weight_map": {"shared.weight": shard}}
    hub.files["text_encoder/model.safetensors.index.json"] = json.dumps(index).encode()
    snapshot = pull("org/model")
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert pull("org/model") == snapshot
    (snapshot / lost).resolve().unlink()
    assert_refused(run("pull", "org/model"), "only partly", named or lost)


def test_what_cannot_be_pulled_is_named(hub, monkeypatch):
    assert_refused(run("pull", "org/other"), "has no org/other")
    assert_refused(run("pull", "org/model"), f"org/model/{WEIGHTS}")
    for name in ("model", "org/model/../x", "org/model@../x"):
        assert_refused(run("pull", name), "no hub id")
    hub.files["model_index.json"] = b'{"_class_name": "FluxPipeline"}'
    assert_refused(run("pull", "org/model"), "FluxPipeline")
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert_refused(run("pull", "org/model"), "HF_HUB_OFFLINE")
