"""Running a module or its program on PyTorch, and leaving no trace in either."""

import contextlib
import copy
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch.export.graph_signature import InputKind, OutputKind

from tosaspv.importers.pytorch.held_tensors import attributes_of, replace_holders, tensors_of


def run_program(
    program: Any, inputs: Iterable[Any], keeps_all: bool = False
) -> tuple[list[Any], dict[Any, Any]]:
    """Its outputs, from its first state. With `keeps_all`, the result of each node too."""
    stored, waiting, operands = {**program.state_dict, **program.constants}, iter(inputs), []
    for spec in program.graph_signature.input_specs:
        operand = next(waiting) if spec.kind is InputKind.USER_INPUT else stored[spec.target]
        operands.append(operand.clone() if torch.is_tensor(operand) else operand)
    interpreter = torch.fx.Interpreter(program.graph_module, garbage_collect_values=not keeps_all)
    with torch.no_grad():
        return [*interpreter.run(*operands, enable_io_processing=False)], interpreter.env


def user_outputs(program: Any) -> list[int]:
    """The positions of those that are no state."""
    specs = program.graph_signature.output_specs
    return [position for position, spec in enumerate(specs) if spec.kind is OutputKind.USER_OUTPUT]


@contextlib.contextmanager
def attributes_restored(module: Any) -> Iterator[None]:
    tables = [vars(part) for part in module.modules()]
    holders = [x for table in tables for x in table.values() if isinstance(x, dict | list | deque)]
    saved = [(holder, copy.copy(holder)) for holder in (*tables, *holders)]
    try:
        yield
    finally:
        for holder, contents in saved:
            holder.clear()
            (holder.update if isinstance(holder, dict) else holder.extend)(contents)


@contextlib.contextmanager
def aside(module: Any) -> Iterator[None]:
    """Calls in this block leave no trace in the module."""
    with attributes_restored(module), torch.no_grad():
        tables = [table for part in module.modules() for table in (part._buffers, vars(part))]
        tensors = [*module.buffers(), *tensors_of(attributes_of(module), "").values()]
        copies = {id(x): x.clone() for x in tensors}
        for table in tables:
            table.update({name: copies[id(x)] for name, x in table.items() if id(x) in copies})
        replace_holders(module, copies)
        yield
