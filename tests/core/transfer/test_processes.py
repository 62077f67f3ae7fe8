"""One process a rank: over NCCL on a GPU, and over plain sockets on the CPU."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
from reference.checkpoints import read_weights, write_weights
from safetensors.numpy import load_file
from support.program import DEMO, Denoised, command, relative_error, run, run_json

REQUEST = ("--prompt", "a red circle moving left", "--width", 128, "--height", 96, "--frames", 17)
REQUEST += ("--steps", 3, "--precision", "fp32")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@pytest.fixture
def launch(tmp_path):
    started = []

    def start(count, *arguments, ranks=None, differing=lambda rank: (), place=()):
        shared = {"WORLD_SIZE": count, "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port() - 1}
        shared.update(place)
        for rank in ranks or range(count):
            # NCCL lets two ranks share a card only if it takes them for two hosts.
            own = {"RANK": rank, "NCCL_HOSTID": f"host{rank}", "NCCL_SOCKET_IFNAME": "lo"}
            variables = {name: str(value) for name, value in (shared | own).items()}
            words = ("generate", *arguments, *differing(rank), "-o", "video.y4m", "--json")
            started.append(
                subprocess.Popen(
                    command(*words),
                    env=os.environ | variables | {"OMP_NUM_THREADS": "1"},
                    cwd=tmp_path,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.PIPE,
                    text=True,
                )
            )
        return started

    yield start
    for process in started:
        process.kill()
        process.communicate()


def outcomes(processes):
    return [(*process.communicate(timeout=100), process.returncode) for process in processes]


@pytest.mark.parametrize(
    ("count", "options"),
    [
        (2, ("--guidance", 1)),
        (4, ()),
        (4, ("--strategy", "sparsp", "--sparsity", "svg")),
        (3, ("--strategy", "ring")),
        (2, ("--strategy", "gather")),
        (2, ("--speed", "fast", "--steps", 12, "--step-cache", 0.3, "--guidance", 1)),
        (3, ("--strategy", "ring", "--precision", "int8")),
    ],
)
def test_processes_reproduce_the_latents_of_one(count, options, device, launch, tmp_path):
    arguments = (*REQUEST, *options, "--device", device)
    files = ("--save-latents", "latents.safetensors", "--record", "run.rec")
    first, *others = outcomes(launch(count, *arguments, *files))
    assert first[2] == 0, first[1]
    assert others == [("", "", 0)] * (count - 1)
    report = json.loads(first[0])
    assert report["transport"] == ("sockets" if device == "cpu" else "nccl")
    assert report["bytes_moved"] == report["planned_bytes"] > 0
    assert run_json("inspect", tmp_path / "run.rec")["bytes_moved"] == report["bytes_moved"]
    assert len(report["devices"]) == count and min(report["peak_memory_bytes"]) > 0

    expected = Denoised(tmp_path / "one", *arguments, ranks=count).latents
    error = relative_error(load_file(tmp_path / "latents.safetensors")["latents"], expected)
    print(f"{count} processes: relative error {error:.1e}")
    # A slice sums its products in another order than a whole card does, and rounding to 8 bits
    # makes much of a change in the last bit.
    assert error < (3e-2 if "int8" in options and device != "cpu" else 1e-4)


@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGSTOP, signal.SIGINT])
def test_losing_one_process_ends_the_rest(blow, device, launch, tmp_path):
    timeout = 3 if device == "cpu" else 15
    endless = ("--steps", 1000, "--strategy", "ulysses", "--record", "run.rec")
    processes = launch(3, *REQUEST, *endless, "--device", device, "--timeout", timeout)
    recording = tmp_path / "run.rec"
    while not recording.exists() or recording.stat().st_size < 1000:
        assert processes[0].poll() is None, processes[0].stderr.read()
        time.sleep(0.01)
    processes[2].send_signal(blow)
    struck = time.monotonic()
    for _, errors, status in outcomes(processes[:2]):
        print(f"{time.monotonic() - struck:.1f} s: {errors.splitlines()[-1]}")
        assert status == 1
        assert ("waited" if blow == signal.SIGSTOP and device == "cpu" else "rank") in errors
        assert blow == signal.SIGSTOP or "rank 2" in errors.splitlines()[-1]
    assert {path.name for path in tmp_path.iterdir()} <= {"run.rec", "video.y4m.checkpoint"}
    assert not run_json("inspect", recording)["complete"]


def test_a_job_that_lost_a_rank_resumes_to_the_same_bits(device, launch, tmp_path):
    request = (*REQUEST, "--frames", 5, "--steps", 40, "--sampler", "unipc", "--device", device)
    checkpoint = tmp_path / "video.y4m.checkpoint"
    first, second = launch(2, *request, "--checkpoint-every", 0)
    while not checkpoint.exists():
        assert first.poll() is None, first.stderr.read()
        time.sleep(0.001)
    second.kill()
    (_, errors, status), _ = outcomes([first, second])
    assert status == 1 and "rank 1" in errors and "--resume video.y4m.checkpoint" in errors
    assert list(tmp_path.iterdir()) == [checkpoint]

    def only_the_first_has_it(rank):
        return ("--resume", checkpoint if rank == 0 else "absent")

    resumed = launch(2, *request, "--save-latents", "end", differing=only_the_first_has_it)[2:]
    (report, errors, status), _ = outcomes(resumed)
    assert status == 0 and json.loads(report)["first_step"] > 0, errors
    outcomes(launch(2, *request, "--save-latents", "whole")[4:])
    end, whole = (load_file(tmp_path / name)["latents"] for name in ("end", "whole"))
    assert (end == whole).all()


@pytest.mark.parametrize("name", ["seed", "transformer", "precision"])
def test_processes_that_would_make_different_videos_are_refused(name, launch, tmp_path):
    other = shutil.copytree(DEMO, tmp_path / "other" / DEMO.name)
    weights = read_weights(other / "transformer")
    weights["proj_out.weight"][-1] += 0.01
    write_weights(other / "transformer", weights)
    change = {"seed": ("--seed", 1), "transformer": ("--model", other)}
    change["precision"] = ("--precision", "bf16")
    if name == "precision" and run("generate", *REQUEST, *change[name], "--dry-run").returncode:
        pytest.skip("this CPU has no bf16")
    processes = launch(
        2, *REQUEST, "--device", "cpu", "--timeout", 2, differing=lambda rank: change[name] * rank
    )
    for _, errors, status in outcomes(processes):
        assert status == 2 and f"rank 1 differs from rank 0 in its {name};" in errors


def test_a_job_listens_at_its_address_alone_and_outlasts_a_stranger(launch, tmp_path):
    request = (*REQUEST, "--steps", 1, "--device", "cpu")
    place = {"MASTER_ADDR": "127.0.0.2", "MASTER_PORT": free_port() - 1}
    (first,) = launch(2, *request, ranks=[0], place=place)
    ((_, errors, status),) = outcomes(launch(2, *request, "--seed", 9, ranks=[1], place=place)[1:])
    assert status == 2 and "seed" in errors
    listening = Path("/proc/net/tcp").read_text().split()
    port = f"{place['MASTER_PORT'] + 1:04X}"
    assert f"0200007F:{port}" in listening and f"00000000:{port}" not in listening
    launch(2, *request, ranks=[1], place=place)
    assert outcomes([first])[0][2] == 0 and (tmp_path / "video.y4m").exists()


def test_localhost_stays_private_where_the_launcher_counts_several_hosts(launch):
    request = (*REQUEST, "--steps", 1, "--device", "cpu")
    place = {"MASTER_ADDR": "localhost", "MASTER_PORT": free_port() - 1, "LOCAL_WORLD_SIZE": 1}
    (first,) = launch(2, *request, ranks=[0], place=place)
    ((_, errors, status),) = outcomes(launch(2, *request, "--seed", 9, ranks=[1], place=place)[1:])
    assert status == 2 and "seed" in errors
    port = f"{place['MASTER_PORT'] + 1:04X}"
    assert f"00000000:{port}" not in Path("/proc/net/tcp").read_text().split()
    launch(2, *request, ranks=[1], place=place)
    assert outcomes([first])[0][2] == 0


def test_other_hosts_reach_one_that_resolves_its_own_name_to_loopback(launch, tmp_path):
    request = (*REQUEST, "--steps", 1, "--device", "cpu", "--timeout", 20)
    # The short spelling stands in for a name, which would need an entry in /etc/hosts.
    place = {"MASTER_ADDR": "127.1", "MASTER_PORT": free_port() - 1, "LOCAL_WORLD_SIZE": 2}
    launch(3, *request, ranks=[0, 1], place=place)
    from_afar = place | {"MASTER_ADDR": "127.0.0.2", "LOCAL_WORLD_SIZE": 1}
    for _, errors, status in outcomes(launch(3, *request, ranks=[2], place=from_afar)):
        assert status == 0, errors
    assert (tmp_path / "video.y4m").exists()


@pytest.mark.parametrize(("rank", "words"), [(0, "for rank 1 to join"), (1, "not reach rank 0")])
def test_a_process_that_is_alone_gives_up(rank, words, launch):
    ((_, errors, status),) = outcomes(
        launch(2, *REQUEST, "--device", "cpu", "--timeout", 0.3, ranks=[rank])
    )
    assert status == 1 and words in errors


def test_torchrun_starts_a_job(tmp_path):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--no-python", "--nproc-per-node=2"]
    torchrun += ["--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    words = command("generate", *REQUEST, "--device", "cpu", "-o", tmp_path / "v.y4m", "--json")
    result = subprocess.run([*torchrun, *words], capture_output=True, text=True, timeout=100)
    assert result.returncode == 0, result.stderr
    assert len(json.loads(result.stdout)["devices"]) == 2
