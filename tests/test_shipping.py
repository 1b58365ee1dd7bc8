"""What the wheel holds. `tools/check_shipping.py` goes further, and installs it."""

import subprocess
import sys
import zipfile

import pytest
from support.commands import EDGES, ROOT


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", folder]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    with zipfile.ZipFile(next(folder.glob("*-py3-none-any.whl"))) as archive:
        yield archive


def test_it_holds_the_package_and_nothing_else(wheel):
    source = ROOT / "src"
    files = (path for path in source.glob("tosaspv/**/*.*") if "__pycache__" not in path.parts)
    held = {name for name in wheel.namelist() if ".dist-info/" not in name}
    assert held == {path.relative_to(source).as_posix() for path in files}
    assert {"tosaspv/py.typed", "tosaspv/ops/__init__.pyi"} <= held


def test_it_compiles_a_model_outside_the_checkout(wheel, tmp_path):
    wheel.extractall(tmp_path)
    script = "import sys, tosaspv.cli as cli; print(cli.__file__); sys.exit(cli.main())"
    line = [sys.executable, "-c", script, "compile", EDGES, "-o", "edges.spv"]
    printed = subprocess.run(line, cwd=tmp_path, check=True, capture_output=True, text=True).stdout
    assert printed.startswith(str(tmp_path))
    assert (tmp_path / "edges.spv").exists()
