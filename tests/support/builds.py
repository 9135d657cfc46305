"""Building the extensions again with other options.

`python -m support.builds ARGUMENTS` runs pytest on the build that RANKSIEVE_TEST_CORE names.
"""

import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pybind11
import pytest

from support import ROOT


def build(folder, target, **options):
    """The built module's path, and what the compilers printed."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    options |= {"Python_EXECUTABLE": sys.executable, "pybind11_DIR": pybind11.get_cmake_dir()}
    for arguments in (
        ["-S", ROOT, "-B", folder, *(f"-D{name}={value}" for name, value in options.items())],
        ["--build", folder, "--target", target, "-j2"],
    ):
        done = subprocess.run(
            [shutil.which("cmake", path=path), *arguments],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert done.returncode == 0, done.stdout
    return next(folder.glob(f"{target}.*.so")), done.stdout


if __name__ == "__main__":
    core = os.environ["RANKSIEVE_TEST_CORE"]
    spec = importlib.util.spec_from_file_location("ranksieve._core", core)
    sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[spec.name])
    sys.exit(pytest.main())
