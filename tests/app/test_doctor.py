import getpass
import socket
from pathlib import Path

from support.program import run, run_json


def test_it_checks_every_card_and_route(device, monkeypatch):
    monkeypatch.setenv("SPARSP_PRETEND", "1:6,1:3" if device == "cpu" else "32:6,16:3")
    findings = run_json("doctor", "--device", device)["findings"]
    assert not any(finding["is_fault"] for finding in findings)
    results = {finding["name"]: finding["result"] for finding in findings}
    for name in ("cuda:0, int8, auto", "cuda:1, decoding", "cuda:1, loading", "strategy gather"):
        assert "from the CPU" in results[name]
    assert "staged" in results["rank 1 to 0"]


def test_a_fault_is_shown_and_nothing_personal(monkeypatch):
    monkeypatch.setenv("SPARSP_PRETEND", "1:6:0.001")
    result = run("doctor", "--device", "cpu")
    assert result.returncode == 1
    assert any("FAULT" in line and "out of memory" in line for line in result.stdout.splitlines())
    assert not {getpass.getuser(), socket.gethostname()} & set(result.stdout.split())
    assert str(Path.home()) not in result.stdout
