"""A PyTorch module on PyTorch's own kernels. A script of the user's builds it."""

import runpy
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tosaspv.api.loading import checked
from tosaspv.api.pytorch import captured
from tosaspv.inspect.divergence import Arrays
from tosaspv.ir import Array, InputError, Location
from tosaspv.support.file_contents import contents_of
from tosaspv.support.wording import first_line


def is_script(model: Path) -> bool:
    """Whether it is `FILE.py` or `FILE.py:FUNCTION`."""
    return model.name.partition(":")[0].lower().endswith(".py")


def _built(model: Path) -> tuple[Any, Any]:
    file, _, name = model.name.partition(":")
    script = model.with_name(file)
    needed = f"a function that returns a module and its examples, as in {file}:build"
    if not name:
        raise InputError(f"{model}: name {needed}")
    contents_of(script)  # It says why a file cannot be read.
    sys.path.insert(0, str(script.absolute().parent))
    try:
        function = runpy.run_path(str(script)).get(name)
        built = function() if callable(function) else None
    except Exception as error:  # It is the user's code, which may raise anything.
        raise InputError(
            f"{model}: it raised {type(error).__name__}: {first_line(error)}"
        ) from error
    finally:
        sys.path.remove(str(script.absolute().parent))
    if not (isinstance(built, tuple | list) and len(built) == 2):
        raise InputError(f"{script}: {name} must be {needed}")
    return built[0], built[1]


class PyTorch:
    """`graph` is what `from_torch` gives, and `examples` has an array for each of its inputs."""

    framework = "PyTorch"

    def __init__(self, module: Any, example_inputs: Any, level: str = "8K") -> None:
        source = captured(module, example_inputs)
        from tosaspv.importers.pytorch.reader import TorchProgram
        from tosaspv.importers.pytorch.reference_runs import ReferenceRuns

        program = TorchProgram(source)
        self._runs = ReferenceRuns(source, program)
        self.graph = checked(program.graph(), Path(source.name), level)
        self.inner = checked(self._runs.inner, Path(source.name), level)
        self.examples = self._runs.examples

    @staticmethod
    def built_by(model: Path, level: str) -> "PyTorch":
        """`model` names a script and its function, as `FILE.py:FUNCTION`."""
        return PyTorch(*_built(model), level)

    def outputs(self, inputs: Arrays, names: Sequence[str]) -> Sequence[Array]:
        return self._runs.outputs(inputs, names)

    def inner_tensors(self, inputs: Arrays, names: Sequence[str]) -> Sequence[Array]:
        return self._runs.inner_tensors(inputs, names)

    def location_of(self, name: str) -> Location:
        return self._runs.locations[name]
