"""What `cmake --install` leaves, as its users meet it."""

import ctypes
import os
import re
import subprocess
import sys

import numpy as np
import pytest
from support.program import BIN, ROOT, TINY_VIDEO, read_y4m


def output_of(*words, **options):
    result = subprocess.run(list(map(str, words)), capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def assert_circle_moves_left(path):
    frames = read_y4m(path)
    assert frames.shape == (17, 192, 192, 3)
    first, last = (np.argwhere(f[..., 0] - f[..., 1] > 0.4)[:, 1].mean() for f in frames[[0, -1]])
    assert last < first - 10


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    output_of("cmake", "--install", BIN.parent, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


@pytest.fixture(scope="module")
def libraries(prefix):
    return next(prefix.glob("lib*/**/libsparsp_core.so")).parent


def test_the_examples_build_with_find_package_and_agree(prefix, tmp_path):
    strict = "-Wall -Wextra -Wpedantic -Werror -Wno-missing-field-initializers"
    options = (
        f"-DCMAKE_PREFIX_PATH={prefix}",
        f"-DCMAKE_C_FLAGS={strict}",
        f"-DCMAKE_CXX_FLAGS={strict}",
    )
    output_of("cmake", "-GNinja", "-S", ROOT / "examples", "-B", tmp_path, *options)
    output_of("cmake", "--build", tmp_path)
    output_of(tmp_path / "generate-cpp", tmp_path / "cpp.y4m")
    assert output_of(tmp_path / "generate-c", tmp_path / "c.y4m") == ""
    assert_circle_moves_left(tmp_path / "c.y4m")
    assert (tmp_path / "c.y4m").read_bytes() == (tmp_path / "cpp.y4m").read_bytes()
    moved = dict(re.findall(r"(\w+): (\d+) bytes", output_of(tmp_path / "plan")))
    assert 0 < int(moved["sparsp"]) < int(moved["ulysses"]) < int(moved["ring"])


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """The examples and the headers of version 0.1."""
    folder = tmp_path_factory.mktemp("released")
    parts = ("examples", "core/include", "encoders/include")
    archive = subprocess.run(["git", "archive", "185b172", *parts], cwd=ROOT, capture_output=True)
    if archive.returncode != 0:
        pytest.skip("needs the project's git history")
    subprocess.run(["tar", "x"], input=archive.stdout, cwd=folder, check=True)
    return folder


def test_the_released_examples_build_and_run_unchanged(released, prefix, libraries, tmp_path):
    output_of(
        "cmake",
        "-GNinja",
        "-S",
        released / "examples",
        "-B",
        tmp_path,
        f"-DCMAKE_PREFIX_PATH={prefix}",
    )
    output_of("cmake", "--build", tmp_path)
    output_of(tmp_path / "generate-cpp", tmp_path / "a.y4m")
    assert_circle_moves_left(tmp_path / "a.y4m")
    assert "ulysses" in output_of(tmp_path / "plan")
    library = ("--library", libraries / "libsparsp_core.so", "--device", "cpu")
    assert (
        float(output_of(sys.executable, released / "examples/attention.py", *library).split()[-1])
        < 1e-5
    )


def test_the_loader_refuses_cpp_built_against_other_headers_and_takes_c(
    released, libraries, tmp_path
):
    flags = [f"-I{released}/{part}/include" for part in ("core", "encoders")]
    flags += [f"-L{libraries}", f"-Wl,-rpath,{libraries}", "-lsparsp_encoders", "-lsparsp_core"]
    output_of("cc", released / "examples/generate.c", "-o", tmp_path / "c", *flags)
    output_of(tmp_path / "c", tmp_path / "a.y4m")
    assert_circle_moves_left(tmp_path / "a.y4m")
    # As if the library of that time had been there to link with.
    flags += ["-std=c++20", "-Wl,--unresolved-symbols=ignore-all", "-shared", "-fPIC"]
    output_of("c++", released / "examples/plan.cpp", "-o", tmp_path / "old.so", *flags)
    with pytest.raises(OSError, match="undefined symbol: _ZNK?6sparsp"):
        ctypes.CDLL(str(tmp_path / "old.so"), os.RTLD_NOW)


def test_pkg_config_serves_plain_c(libraries, tmp_path):
    variables = os.environ | {
        "PKG_CONFIG_PATH": f"{libraries}/pkgconfig",
        "LD_LIBRARY_PATH": libraries,
    }
    flags = output_of("pkg-config", "--cflags", "--libs", "sparsp-encoders", env=variables).split()
    output_of("cc", "-std=c99", ROOT / "examples" / "generate.c", "-o", tmp_path / "a", *flags)
    result = subprocess.run(
        [tmp_path / "a", "a.avi"], capture_output=True, text=True, env=variables
    )
    assert result.returncode == 2 and "a.avi" in result.stderr


def test_the_pytorch_example_agrees_with_masked_attention(libraries, device):
    options = ("--library", libraries / "libsparsp_core.so", "--device", device, "--ranks", 4)
    printed = output_of(sys.executable, ROOT / "examples" / "attention.py", *options)
    assert float(printed.split()[-1]) < (1e-5 if device == "cpu" else 6e-3)


def test_the_program_finds_its_demo_model_through_a_link(prefix, tmp_path):
    (tmp_path / "sparsp").symlink_to(prefix / "bin" / "sparsp")
    output_of("./sparsp", "generate", *TINY_VIDEO, "-o", "a.y4m", cwd=tmp_path)
    assert str(prefix / "share/sparsp/demo") in output_of("./sparsp", "inspect", cwd=tmp_path)


def test_only_the_public_api_shows(prefix, libraries):
    headers = "".join(path.read_text() for path in (prefix / "include" / "sparsp").iterdir())
    assert set(re.findall(r"#include <(.*[./].*)>", headers)) == {"stddef.h", "stdint.h"}
    for library in libraries.glob("*.so"):
        shown = output_of("nm", "-DC", "--defined-only", "--format=just-symbols", library)
        names = set(re.findall(r"^(?:\w+ (?:name )?for )?(?:sparsp::)?(\w+)", shown, re.MULTILINE))
        private = {name for name in names if not re.search(rf"\b{name}\b", headers)}
        assert private <= {"run_guarded"}  # what the two libraries share
        used = output_of("nm", "-DC", "--undefined-only", "--format=just-symbols", library)
        assert not re.search(r"^(_exit|printf|puts|std::(cout|cerr|clog))@", used, re.MULTILINE)
        # nvcc gives device functions a stand-in on the host, which exits and is never called.
        assert "cublasLt" in used or not re.search(r"^exit@", used, re.MULTILINE)


def test_the_man_page_and_the_completion_know_the_options(prefix):
    page = (prefix / "share/man/man1/sparsp.1").read_text()
    assert ".SS decode" in page and r"\-\-max\-vram" in page

    def complete(*words):
        script = 'source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); '
        script += '_sparsp sparsp "${@: -1}" "${@: -2:1}"; echo "${COMPREPLY[@]}"'
        file = prefix / "share/bash-completion/completions/sparsp"
        return output_of("bash", "-c", script, file, "sparsp", *words).split()

    assert complete("de") == ["decode", "devices"]
    assert complete("generate", "--prompt", "a", "--max") == ["--max-vram"]
    assert complete("generate", "--strategy", "") == ["auto", "sparsp", "ulysses", "ring", "gather"]
    assert complete("generate", "--image", "") == []


@pytest.mark.skipif("SPARSP_SLOW_TESTS" not in os.environ, reason="builds the library again")
def test_fetch_content_builds_the_examples_without_qt(tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.25)
        project(Outside LANGUAGES C CXX)
        include(FetchContent)
        FetchContent_Declare(SparSP GIT_REPOSITORY "{ROOT.as_uri()}" GIT_TAG origin/HEAD)
        FetchContent_MakeAvailable(SparSP)
        add_subdirectory(${{sparsp_SOURCE_DIR}}/examples examples)
    """)
    options = ("-DCMAKE_BUILD_TYPE=Release", "-DCMAKE_DISABLE_FIND_PACKAGE_Qt6=ON")
    output_of("cmake", "-GNinja", "-S", tmp_path, "-B", tmp_path / "build", *options)
    output_of("cmake", "--build", tmp_path / "build")
    output_of(tmp_path / "build" / "examples" / "generate-cpp", tmp_path / "a.y4m")
    assert_circle_moves_left(tmp_path / "a.y4m")
