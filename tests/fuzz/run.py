"""Fuzz our parsers, starting from files that SparSP and the tests write."""

import argparse
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import gguf
import numpy as np
import torch
from reference import vocabularies
from reference.single_files import save, to_fp8, write_gguf, write_t5_gguf
from safetensors import safe_open
from safetensors.torch import load_file
from support.program import ROOT, run_json

FUZZER = ROOT / "build-sanitized" / "bin" / "sparsp-fuzz"
SMALLEST = ("--prompt", "a ring", "--width", 16, "--height", 16, "--frames", 1, "--device", "cpu")


def seed_safetensors(seeds, _scratch):
    for dtype in (torch.float32, torch.float16, torch.bfloat16):
        names = ("patch_embedding.weight", "blocks.0.self_attn.q.weight", "a.lora_A.weight")
        save({n: torch.randn(2, 8).to(dtype) for n in names}, seeds / str(dtype), {"format": "pt"})
    scaled, _ = to_fp8({"a.weight": torch.randn(2, 8)}, torch.float8_e4m3fn, ".scale_weight")
    save(scaled, seeds / "fp8")


def seed_gguf(seeds, scratch):
    kinds = gguf.GGMLQuantizationType
    for kind in (kinds.F16, kinds.Q8_0, kinds.Q5_1, kinds.Q4_K, kinds.Q6_K):
        write_gguf(
            seeds / kind.name, {"a.weight": torch.randn(2, 256), "b": torch.randn(3)}, [kind]
        )
    vocabularies.write_umt5(scratch)
    tensors = {"shared.weight": torch.randn(2, 32)}
    write_t5_gguf(seeds / "t5", tensors, [kinds.Q4_0], scratch / "tokenizer.json")


def seed_npy(seeds, _scratch):
    mask = np.random.default_rng(0).random((2, 5, 5)) < 0.5
    for index, array in enumerate((mask, mask[0].astype(np.uint8), np.asfortranarray(mask))):
        np.save(seeds / str(index), array)


def seed_recording(seeds, scratch):
    for ranks in (1, 2):
        options = ("--ranks", ranks, "--steps", 1, "--guidance", 1, "--strategy", "ulysses")
        files = ("--record", seeds / str(ranks), "--save-latents", scratch / "latents")
        run_json("generate", *SMALLEST, *options, *files)


def seed_checkpoint(seeds, _scratch):
    run_json("generate", *SMALLEST, "--steps", 2, "--save-latents", seeds / "finished")
    # Version 1 has no checksum to stop a change at the door.
    old = Path(__file__).parents[1] / "formats" / "version-1.checkpoint"
    with safe_open(old, "pt") as file:
        metadata, tensors = file.metadata(), load_file(old)
    save(tensors, seeds / "unfinished", metadata)
    run = json.loads(metadata["sparsp_run"])
    run |= {"image": [97, 255], "loras": [{"file": "a", "strength": 1, "strength_2": None}]}
    tensors["image"] = torch.zeros(2, 2, 3, dtype=torch.uint8)
    save(tensors, seeds / "with image", metadata | {"sparsp_run": json.dumps(run)})


def seed_tokenizer(seeds, scratch):
    vocabularies.write_clip(scratch)
    parts = [(scratch / name).read_bytes() for name in ("vocab.json", "merges.txt")]
    (seeds / "clip").write_bytes(b"\0".join(parts))
    for write in (vocabularies.write_umt5, vocabularies.write_llama):
        write(scratch)
        rules = json.loads((scratch / "tokenizer.json").read_text(encoding="utf-8"))
        (seeds / write.__name__).write_text(json.dumps(rules))
    # Small, so that most changes meet a rule and not the vocabulary.
    steps = [{"type": "Strip", "strip_left": True, "strip_right": True}, {"type": "NFKC"}]
    steps += [
        {"type": "Replace", "pattern": {kind: " "}, "content": "_"} for kind in ("Regex", "String")
    ]
    steps += [{"type": "Precompiled", "precompiled_charsmap": "CAAAAAAEAABhAQAAYgA="}]
    rules |= {"normalizer": {"type": "Sequence", "normalizers": steps}, "added_tokens": []}
    rules["model"] = {"type": "Unigram", "unk_id": 0, "vocab": [["<unk>", 0], ["red", -1.5]]}
    (seeds / "small").write_text(json.dumps(rules))


SEEDERS = (seed_safetensors, seed_gguf, seed_npy, seed_recording, seed_checkpoint, seed_tokenizer)
PARSERS = {seeder.__name__.removeprefix("seed_"): seeder for seeder in SEEDERS}


def fuzz(name, seconds, findings):
    with tempfile.TemporaryDirectory() as scratch:
        seeds = Path(scratch) / "seeds"
        seeds.mkdir()
        torch.manual_seed(0)
        PARSERS[name](seeds, Path(scratch))
        options = (
            f"-max_total_time={seconds}",
            "-timeout=20",
            "-seed=1",
            f"-artifact_prefix={findings}/{name}-",
        )
        line = [FUZZER, f"--parser={name}", *options, seeds]
        result = subprocess.run(line, cwd=scratch, stderr=subprocess.PIPE, errors="replace")
    lines = [line for line in result.stderr.splitlines() if not re.match(r"#\d+\t(NEW|RED)", line)]
    print(name, *(lines[-2:] if result.returncode == 0 else lines[-80:]), sep="\n  ", flush=True)
    return result.returncode == 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parsers", nargs="*", help=f"all by default: {', '.join(PARSERS)}")
    parser.add_argument("--seconds", type=int, default=600, help="for each parser")
    args = parser.parse_args()
    passed = [fuzz(name, args.seconds, FUZZER.parents[1]) for name in args.parsers or PARSERS]
    sys.exit(0 if all(passed) else 1)


if __name__ == "__main__":
    main()
