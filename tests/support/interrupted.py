"""Runs that are caught in the middle."""

import json
import os
import signal
import subprocess
import time
from contextlib import contextmanager

from safetensors import safe_open
from support.program import BIN, command


def steps_done(checkpoint):
    if not checkpoint.exists():
        return 0
    with safe_open(checkpoint, "np") as file:
        return json.loads(file.metadata()["sparsp_run"])["steps_done"]


@contextmanager
def under_way(checkpoint, *arguments):
    """A run that has just saved another step, in the checkpoint's folder."""
    before = steps_done(checkpoint)
    line = command("generate", *arguments, "--checkpoint-every", 0)
    options = {"stderr": subprocess.PIPE, "errors": "surrogateescape", "cwd": checkpoint.parent}
    options["preexec_fn"] = lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL)  # under nohup too
    with subprocess.Popen(line, **options) as process:
        while not checkpoint.exists() or before > 0 and steps_done(checkpoint) == before:
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.001)
        yield process


def interrupt(checkpoint, *arguments):
    with under_way(checkpoint, *arguments) as process:
        process.send_signal(signal.SIGINT)
        errors = process.stderr.read()
    assert process.returncode == 130, errors
    return errors


def follow_advice(errors, folder, more=""):
    advice = errors.splitlines()[-1].rsplit("with: ", 1)[1]
    variables = os.environ | {"PATH": f"{BIN}:{os.environ['PATH']}"}
    subprocess.run(f"{advice} {more}", shell=True, cwd=folder, env=variables, check=True)
