"""The CUDA kernels and their Python callers against the CPU kernels.

Each test runs on a GPU if there is one, and always in an emulator, under ASan and under TSan.
"""

import os
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch

import ranksieve as rs
from ranksieve import ops
from ranksieve.ops import _cuda, _library
from ranksieve.search import foci as foci_module
from support import ROOT, shapes, sweep
from support.builds import build
from support.cuda_cases import CHECKS, assert_like_the_cpu, data, name_of, on_a_side_stream

pytestmark = pytest.mark.slow

EMULATOR, CSRC = ROOT / "tests/support/emulator", ROOT / "csrc"


@pytest.fixture(scope="session")
def emulators(tmp_path_factory):
    folder = tmp_path_factory.mktemp("emulator")
    flags = "-std=c++20 -O1 -g -pthread -ffp-contract=off -Wall -Wextra -Werror"
    builds = [
        subprocess.Popen(
            [
                "g++",
                *flags.split(),
                f"-I{EMULATOR}",
                f"-I{CSRC}",
                f"-fsanitize={kind}",
                "-fno-sanitize-recover=all",
                EMULATOR / "main.cpp",
                "-o",
                folder / name,
            ]
        )
        for name, kind in (("asan", "address,undefined"), ("tsan", "thread"))
    ]
    assert [build.wait() for build in builds] == [0, 0]
    return folder


class Sanitized(AssertionError):
    pass


def emulated(program, launched):
    def run(kernel, buffers, integers, real=0.0):
        assert all(buffer.is_contiguous() for buffer in buffers)
        views = [buffer.detach().numpy().reshape(-1) for buffer in buffers]
        arguments = [kernel, real, len(views), *(view.nbytes for view in views), *integers]
        done = subprocess.run(
            [program, *map(str, arguments)],
            input=b"".join(view.tobytes() for view in views),
            capture_output=True,
            env=os.environ | {"TSAN_OPTIONS": "halt_on_error=1 atexit_sleep_ms=0"},
        )
        if done.returncode:
            raise Sanitized(done.stderr.decode())
        offset = 0
        for view in views:
            view[:] = np.frombuffer(done.stdout, view.dtype, len(view), offset)
            offset += view.nbytes
        launched.append(kernel)

    return run


@pytest.fixture(params=["asan", "tsan", pytest.param("gpu", marks=pytest.mark.gpu)])
def on_cuda(request, monkeypatch):
    """Calls a function with its tensors on the GPU, or in the emulator."""
    if request.param == "gpu" and not torch.cuda.is_available():
        pytest.skip("no GPU")

    def call(function, *tensors):
        launched = []
        with monkeypatch.context() as patch:
            if request.param == "gpu":
                patch.setenv("RANKSIEVE_CUDA_KERNELS", "1")
                patch.setattr(_cuda, "_run", lambda *a, run=_cuda._run: launched.append(run(*a)))
                results = on_a_side_stream(function, *tensors)
            else:
                patch.setattr(_library, "on_cpu", "cuda")
                patch.setattr(
                    _cuda,
                    "_run",
                    emulated(request.getfixturevalue("emulators") / request.param, launched),
                )
                patch.setattr(_cuda, "_sort_workspace", lambda _: torch.empty(1, dtype=torch.uint8))
                patch.setattr(foci_module, "accelerator", lambda _: torch.device("cpu"))
                results = function(*tensors)
        assert launched
        return results

    return call


@pytest.mark.parametrize("check", CHECKS, ids=name_of)
def test_like_the_cpu(on_cuda, check):
    assert_like_the_cpu(on_cuda, check)


def test_foci_through_the_one_loop(on_cuda):
    x, y = shapes.interaction(0, 70, 5)
    x = x.round(1)
    x[::9, 1], x[:, 3] = np.nan, 1

    def results(device):
        found = rs.foci(x, y, given=x[:, 4] > 0, stop=False, max_features=2, device=device)
        return [
            torch.tensor(np.r_[found.indices, found.scores, found.marginal_scores, found.n_filled])
        ]

    torch.testing.assert_close(
        on_cuda(lambda: results("cuda")), results("cpu"), rtol=0, atol=1e-12, equal_nan=True
    )


BARRIERS = [
    f"{path.relative_to(CSRC)}:{number}"
    for path in sorted(CSRC.rglob("*.cuh"))
    for number, line in enumerate(path.read_text().splitlines(), 1)
    if line.strip() == "__syncthreads();"
]


@pytest.mark.parametrize("on_cuda", ["tsan"], indirect=True)
@pytest.mark.parametrize("barrier", BARRIERS)
def test_removing_any_barrier_is_caught(on_cuda, barrier, monkeypatch):
    def every_kernel(x):
        ranks = [ops.rank(x[:, 0], "dense"), ops.soft_rank(x[:, 0])]
        return [*ranks, ops.pairwise_diversity(x[:2]), ops.nearest_neighbor(x)]

    monkeypatch.setenv("REMOVE_BARRIER", barrier)
    # A thread that runs ahead may follow an index not yet written, and crash before the race shows.
    with pytest.raises(Sanitized, match=r"ThreadSanitizer: (data race|SEGV)"):
        on_cuda(every_kernel, data("rounded", 70, 3)[0])


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
@sweep("architectures", "90-real", "80-real;90")
def test_the_module_builds_without_spills_and_imports_without_a_driver(tmp_path, architectures):
    options = {"CMAKE_BUILD_TYPE": "Release", "CMAKE_CUDA_FLAGS": "-Xptxas=-v"}
    options["CMAKE_CUDA_ARCHITECTURES"] = architectures
    _, printed = build(tmp_path, "_cuda", RANKSIEVE_CUDA="ON", RANKSIEVE_WERROR="ON", **options)
    pattern = r"properties for \S*(?:find_nearest|soft_forward|soft_backward)\S*\s+(.*)"
    reports = re.findall(pattern, printed)
    assert reports == ["0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads"] * 5 * len(
        architectures.split(";")
    )
    subprocess.run(
        [sys.executable, "-c", "import _cuda; assert _cuda.toolkit"], cwd=tmp_path, check=True
    )


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
@pytest.mark.parametrize("kernels", ["0", "1"])
def test_selectors_on_the_gpu(kernels, monkeypatch):
    monkeypatch.setenv("RANKSIEVE_CUDA_KERNELS", kernels)
    x = np.random.default_rng(0).normal(size=(800, 40))
    for selector in (rs.FOCISelector(1), rs.DifFOCISelector(), rs.ConcreteSelector(1, steps=500)):
        assert selector.set_params(device="cuda").fit(x, x[:, 4]).get_support(
            indices=True
        ).tolist() == [4]
    assert rs.MirrorSelector(device="cuda").fit(x, x[:, :15].sum(axis=1)).support_[:15].all()
    assert rs.DifFOCITransformer(steps=5, device="cuda").fit_transform(x, x[:, 4]).shape == (800, 2)


@pytest.mark.parametrize(
    ("device", "message"), [("cuda:99", "CUDA GPUs"), ("gpu", "device must be")]
)
def test_an_absent_device_is_named(device, message):
    x, y = shapes.interaction(0, 30, 3)
    for selector in (
        rs.FOCISelector(),
        rs.DifFOCISelector(),
        rs.MirrorSelector(),
        rs.ConcreteSelector(1),
    ):
        with pytest.raises(rs.InputError, match=message):
            selector.set_params(device=device).fit(x, y)
