import pytest
from support.program import DEMO, assert_refused, run, run_json

SMALL = ("--shape", DEMO, "--width", 128, "--height", 128, "--frames", 33)


@pytest.mark.parametrize(
    ("kind", "ranks", "rows"),
    [
        ("kernel", 1, {"10% kept", "100% kept"}),
        ("transfer", 2, {"plain pinned copies, each way", "staged"}),
        ("attention", 3, {"auto", "sparsp", "ulysses", "ring", "floor: compute alone"}),
        ("routing", 4, {"auto", "ulysses, overlapped"}),
        ("step", 2, {"auto", "the same with no transfers", "auto, traced", "ulysses", "ring"}),
    ],
)
def test_each_benchmark_prints_its_baselines_beside_ours(kind, ranks, rows, device):
    result = run_json("bench", kind, *SMALL, "--ranks", ranks, "--device", device)
    assert rows <= {row.pop("name") for row in result["results"]}
    assert all(figure > 0 for row in result["results"] for figure in row.values())


def test_the_decode_benchmark_gives_time_and_memory(device):
    size = ("--width", 32, "--height", 32, "--frames", 5)
    (row,) = run_json("bench", "decode", *size, "--ranks", 2, "--device", device)["results"]
    assert row["seconds"] > 0
    assert row["bytes"] > 140e6  # the weights alone


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("speed",), "use kernel"),
        (("kernel", "--shape", "sora"), "wan-14b-720p"),
        (("kernel", "--density", 2), "at most 1"),
        (("attention", "--ranks", 1), "several ranks"),
        (("step", "--device", "cpu", "--precision", "fp8"), "int8"),
    ],
)
def test_a_bad_benchmark_gets_one_line(arguments, words):
    assert_refused(run("bench", *arguments), words)
