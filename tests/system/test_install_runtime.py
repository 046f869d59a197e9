"""`nextup install-runtime`, with wheels of a few bytes in place of Microsoft's and NVIDIA's."""

import json
import re
import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest
from shop import PROGRAM, ROOT

[VERSION] = re.findall(r'"onnxruntime==(.*)"', (ROOT / "pyproject.toml").read_text())
LIBRARY = f"onnxruntime/capi/libonnxruntime.so.{VERSION}"
CUDNN = "nvidia/cudnn/lib/libcudnn.so.9"
SITE = f"lib/python{sysconfig.get_python_version()}/site-packages"


def write(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def write_wheel(folder, package, file, metadata=""):
    name = f"{package}-{VERSION}"
    (folder / "wheels").mkdir(exist_ok=True)
    with zipfile.ZipFile(folder / f"wheels/{name}-py3-none-any.whl", "w") as wheel:
        header = f"Metadata-Version: 2.1\nName: {package}\nVersion: {VERSION}\n"
        wheel.writestr(file, package)
        wheel.writestr(f"{name}.dist-info/METADATA", header + metadata)
        wheel.writestr(f"{name}.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr(f"{name}.dist-info/RECORD", "")


@pytest.fixture
def home(tmp_path):
    write_wheel(tmp_path, "onnxruntime", LIBRARY)
    extras = "Provides-Extra: cuda\nProvides-Extra: cudnn\nRequires-Dist: cudnn; extra == 'cudnn'\n"
    write_wheel(tmp_path, "onnxruntime_gpu", LIBRARY, extras)
    write_wheel(tmp_path, "cudnn", CUDNN)
    # The working folder is the user's, and nothing in it may be run.
    for module in ["pip", "runpy", "venv", "onnxruntime"]:
        write(tmp_path / f"{module}.py", "raise SystemExit('imported from the working folder')")
    return tmp_path


@pytest.fixture
def program(home):
    """In a venv with no pip, as if it came from the wheel."""
    venv.create(home / "env", symlinks=True)
    (home / "env" / SITE / "nextup-0.1.0.dist-info").mkdir()
    yield Path(shutil.copy(PROGRAM, home / "env/bin"))
    shutil.rmtree(home / "env")


def run(program, home, build, path=""):
    environment = {"HOME": home, "PATH": path, "PIP_NO_INDEX": "1", "PIP_FIND_LINKS": "wheels"}
    command = [program, "install-runtime", build, "--json"]
    return subprocess.run(command, cwd=home, env=environment, capture_output=True, text=True)


def installed(*arguments):
    result = run(*arguments)
    assert result.returncode == 0, result.stderr
    return Path(json.loads(result.stdout)["folder"])


def cached(home):
    return {path for path in (home / ".cache/nextup").iterdir() if path.is_dir()}


def test_cuda_gets_a_folder_of_its_own_from_a_python_that_has_no_pip(program, home):
    site = home / "env" / SITE
    write(site / LIBRARY, "the environment's")
    write(home / ".cache/nextup/installing-interrupted/wheel/part")
    folder = installed(program, home, "cuda")
    assert cached(home) == {folder}
    assert (folder / LIBRARY).read_text() == "onnxruntime_gpu" and (folder / CUDNN).is_file()
    assert installed(program, home, "cpu") == site
    assert (site / LIBRARY).read_text() == "the environment's"

    # A program with no environment and no pip finds it, and can use it on a CPU too.
    assert [installed(PROGRAM, home, build) for build in ["cuda", "cpu"]] == [folder, folder]


def test_a_runtime_that_python_finds_elsewhere_is_used_if_it_has_the_version(program, home):
    elsewhere = home / "elsewhere"
    write(elsewhere / "onnxruntime/__init__.py", "raise SystemExit('imported')")
    write(elsewhere / LIBRARY)
    # The second line gives the environment a pip.
    write(home / "env" / SITE / "more.pth", f"{elsewhere}\n{sysconfig.get_path('purelib')}\n")
    assert installed(program, home, "cpu") == elsewhere

    (elsewhere / LIBRARY).rename(elsewhere / LIBRARY.replace(VERSION, "1.22.0"))
    assert {installed(program, home, "cpu")} == cached(home)


def test_a_failure_names_its_cause_and_leaves_nothing(home):
    def refusal(*arguments):
        result = run(PROGRAM, home, *arguments)
        assert (result.returncode, cached(home)) == (1, set())
        return result.stderr

    assert "no Python with pip" in refusal("cuda")
    pip = Path(sys.executable).parent
    next(home.glob("wheels/cudnn-*")).unlink()
    assert "No matching distribution found for cudnn" in refusal("cuda", pip)
    write_wheel(home, "onnxruntime", "onnxruntime/__init__.py")
    assert "has no library" in refusal("cpu", pip)
