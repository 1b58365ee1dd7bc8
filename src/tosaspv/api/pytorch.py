"""A PyTorch module to a graph. PyTorch is the caller's, and nothing here imports it first."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tosaspv.api.loading import checked
from tosaspv.ir import Graph, InputError

if TYPE_CHECKING:
    from tosaspv.importers.pytorch.capturing import Captured


def from_torch(
    module: Any, example_inputs: Any = None, *, dynamic_shapes: Any = None, level: str = "8K"
) -> Graph:
    """The graph of what a `torch.nn.Module` computes in evaluation mode. Weights are copied.

    `example_inputs` is a tensor, a sequence of arguments, or a mapping of keyword arguments. The
    tensors among them are the graph's inputs, under the arguments' names; other arguments are
    fixed. `dynamic_shapes`, as `torch.export` takes it, lets a session run other sizes too.
    Buffers that `forward` writes become the graph's state.

    An `ExportedProgram` may take the module's place, and needs no examples.
    """
    source = captured(module, example_inputs, dynamic_shapes)
    from tosaspv.importers.pytorch.reader import TorchProgram

    return checked(TorchProgram(source).graph(), Path(source.name), level)


def captured(module: Any, example_inputs: Any, dynamic_shapes: Any = None) -> "Captured":
    """What `torch.export` makes of the arguments of `from_torch`."""
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(module, torch.nn.Module | torch.export.ExportedProgram):
        found = type(module).__name__
        raise InputError(
            f"from_torch takes a torch.nn.Module or an ExportedProgram, not a {found}",
            remedy="build the module first, as pickled files are never loaded",
        )
    from tosaspv.importers.pytorch.capturing import captured_module, captured_program

    module = getattr(module, "_orig_mod", module)  # `torch.compile` hides the arguments' names.
    name = type(module).__name__
    if isinstance(module, torch.nn.Module):
        return captured_module(module, name, example_inputs, dynamic_shapes)
    if dynamic_shapes is not None:
        problem = "an ExportedProgram keeps the dimensions that it was exported with"
        raise InputError(problem, remedy="give dynamic_shapes to torch.export.export")
    return captured_program(module, name, example_inputs)
