"""Build ranksieve, then check and time its CUDA kernels: `python tests/run_on_gpu.py`.

It needs nvcc, a C++ compiler, torch and NumPy; pybind11's headers come with torch. Nothing is
installed: the build goes to build/gpu. CXX and NVCC name other compilers.
"""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import timeit
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build/gpu"
CXX, NVCC = os.environ.get("CXX", "c++"), os.environ.get("NVCC", "nvcc")


def compile_command(source):
    folders = ROOT / "csrc", sysconfig.get_path("include"), Path(torch.__file__).parent / "include"
    common = ["-c", source, "-std=c++20", "-O2", *(f"-I{folder}" for folder in folders)]
    if source.suffix == ".cu":
        major, minor = torch.cuda.get_device_capability() if torch.cuda.is_available() else (9, 0)
        return [NVCC, *common, "--fmad=false", f"-arch=sm_{major}{minor}", "-Xcompiler=-fPIC"]
    toolkit = re.search(r"V([\d.]+)", subprocess.check_output([NVCC, "--version"], text=True))[1]
    macros = 'VERSION="source"', f'CUDA_TOOLKIT="{toolkit}"', "ISA=baseline"
    flags = "-fPIC", "-fvisibility=hidden", "-ffp-contract=off", "-fno-math-errno"
    return [CXX, *common, *flags, *(f"-DRANKSIEVE_{macro}" for macro in macros)]


def compiled(source):
    """The object file. Its dependency list says when it is out of date."""
    out = BUILD / "objects" / ".".join([*source.relative_to(ROOT).parts, "o"])
    listed = out.with_suffix(".d")
    if out.exists() and listed.exists():
        paths = map(Path, listed.read_text().partition(":")[2].replace("\\", " ").split())
        if all(p.exists() and p.stat().st_mtime < out.stat().st_mtime for p in paths):
            return out
    subprocess.run([*compile_command(source), "-MMD", "-MF", listed, "-o", out], check=True)
    return out


def build():
    (BUILD / "objects").mkdir(parents=True, exist_ok=True)
    package = shutil.copytree(ROOT / "python/ranksieve", BUILD / "ranksieve", dirs_exist_ok=True)
    sources = [*ROOT.glob("csrc/**/*.cu"), *ROOT.glob("csrc/**/*.cpp")]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        objects = list(pool.map(compiled, sources))
    cuda = [o for o in objects if o.name.startswith("csrc.cuda.")]
    core = [o for o in objects if o not in cuda]
    subprocess.run([CXX, "-shared", "-pthread", *core, "-o", package / "_core.so"], check=True)
    subprocess.run([NVCC, "-shared", *cuda, "-o", package / "_cuda.so"], check=True)


def passes(name, function, *arguments):
    try:
        print(f"{name:52}{function(*arguments) or 'ok'}", flush=True)
    except Exception:
        print(f"{name:52}FAILED\n{traceback.format_exc()}", flush=True)
        return False
    return True


def check_and_time():
    from ranksieve import _cuda
    from support import cuda_cases

    assert Path(_cuda.__file__).is_relative_to(BUILD), "an editable install hides this build"
    has_gpu = torch.cuda.is_available()
    on_device = cuda_cases.on_a_side_stream if has_gpu else lambda function, *ts: function(*ts)

    def timed(name):
        calls = cuda_cases.kernel_and_plain(
            name, os.environ.__setitem__, "cuda" if has_gpu else "cpu"
        )
        ours, theirs = (min(timeit.repeat(call, number=1, repeat=5)) for call in calls)
        return f"{ours * 1e3:.2f} ms; plain torch takes {theirs / ours:.1f} times as long"

    results = []
    for kernels, path in (("1", "kernel"), ("0", "plain")):
        os.environ["RANKSIEVE_CUDA_KERNELS"] = kernels
        for check in cuda_cases.CHECKS:
            name = f"{path}: {cuda_cases.name_of(check)}"
            results.append(passes(name, cuda_cases.assert_like_the_cpu, on_device, check))
    results += [passes(name, timed, name) for name in cuda_cases.TIMED]
    if has_gpu:
        print(f"{sum(results)} of {len(results)} passed on {torch.cuda.get_device_name()}")
    else:
        print("No GPU was found: the build worked, but the CPU ran in its place and no kernel did.")
    return has_gpu and all(results)


if __name__ == "__main__":
    for compiler in (CXX, NVCC):
        if not shutil.which(compiler):
            sys.exit(f"{compiler} is not on the path; CXX and NVCC name the compilers")
    build()
    sys.path.insert(0, str(BUILD))
    sys.exit(not check_and_time())
