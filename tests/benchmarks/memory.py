"""Measure the memory and time of `sparsp generate` as one option varies. It takes all the others.

PYTHONPATH=tests python tests/benchmarks/memory.py --vary max-vram=80,22 --model FOLDER --steps 2
"""

import argparse
import json
import re
import shutil
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from support.program import command

GIB = 1 << 30


@contextmanager
def watching_the_card():
    """Gives a list that receives the first card's peak by NVML, above what it held before."""
    peak = []
    if not shutil.which("nvidia-smi"):
        yield peak
        return
    query = ("--id=0", "--query-gpu=memory.used", "--format=csv,noheader,nounits")
    before = int(subprocess.check_output(["nvidia-smi", *query]))
    with tempfile.TemporaryFile() as samples:
        watcher = subprocess.Popen(["nvidia-smi", *query, "--loop-ms=10"], stdout=samples)
        try:
            yield peak
        finally:
            watcher.terminate()
            watcher.wait()
        samples.seek(0)
        peak.append((max(map(int, samples.read().split())) - before) << 20)


def watch_the_host(process):
    """The most that it held, without mapped files, whose pages the system can take back."""
    peak = 0
    while process.poll() is None:
        status = Path(f"/proc/{process.pid}/status").read_text(encoding="utf-8")
        peak = max(peak, sum(map(int, re.findall(r"Rss(?:Anon|Shmem):\s+(\d+)", status))) << 10)
        time.sleep(0.01)
    if process.returncode != 0:
        raise SystemExit(process.returncode)
    return peak


def measure(options):
    with tempfile.TemporaryDirectory() as folder, watching_the_card() as on_card:
        files = ("-o", Path(folder) / "a.y4m", "--report", Path(folder) / "report")
        line = command("generate", "-q", "--prompt", "a ring", *options, *files)
        on_host = watch_the_host(subprocess.Popen(line))
        report = json.loads((Path(folder) / "report").read_text(encoding="utf-8"))
    plan = report["memory_plan"]
    sizes = (
        {"Card": on_card[0], "Card, predicted": plan["cards"][0]["peak_bytes"]} if on_card else {}
    )
    sizes |= {"Host": on_host, "Host, predicted": plan["host_bytes"]}
    sizes |= {"Pinned": plan["pinned_bytes"], "Streamed": plan["streamed_bytes"]}
    return {name: f"{size / GIB:.2f} GiB" for name, size in sizes.items()} | {
        "Density": f"{report['density']:.1%}",
        "Last step": f"{report['step_seconds'][-1]:.3g} s",
        "Decoding": f"{report['seconds']['decode']:.3g} s",
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--vary", required=True, metavar="OPTION=A,B")
    args, options = parser.parse_known_args()
    name, values = args.vary.split("=")
    for index, value in enumerate(values.split(",")):
        row = measure([*options, f"--{name}", value])
        if index == 0:
            print(f"| `--{name}` | {' | '.join(row)} |\n|--:|{'--:|' * len(row)}")
        print(f"| {value} | {' | '.join(row.values())} |", flush=True)


if __name__ == "__main__":
    main()
