"""What tracing assumed of the sizes that a program leaves open."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import sympy
import torch
from torch._guards import detect_fake_mode
from torch.export.graph_signature import InputKind

from tosaspv.importers.pytorch.eager_runs import run_program, user_outputs

_TOLERANCES = {2: 3e-2, 4: 1e-3}
"""By the bytes in a float, of the largest magnitude. Another branch differs by far more."""


class Conditions(NamedTuple):
    formulas: Sequence[Any]
    """Each must hold."""
    may_be_one: frozenset[Any]
    """The symbols for which a size of 1 is as good as a size of 2."""


def conditions_of(
    program: Any, leaves: Sequence[Any] = (), run_module: Callable[[list[Any]], Any] | None = None
) -> Conditions:
    """This takes the assertions about sizes out of the program.

    PyTorch nearly always assumes that a size is not 1, mostly for the sake of its own strides, and
    runs its programs on that size all the same. Where we have the module, we try whether that is
    right: `run_module` gives its results for a flat list of arguments such as `leaves`.
    """
    specs, placeholders = (
        program.graph_signature.input_specs,
        program.graph.find_nodes(op="placeholder"),
    )
    pairs = zip(placeholders, specs, strict=True)
    examples = [node.meta.get("val") for node, spec in pairs if spec.kind is InputKind.USER_INPUT]
    sizes = [size for each in examples if torch.is_tensor(each) for size in each.shape]
    symbols = {symbol for size in sizes for symbol in _formula(size).free_symbols}
    if not symbols:
        return Conditions((), frozenset())
    environment = detect_fake_mode(examples).shape_env
    formulas = [environment.replace(guard.expr) for guard in environment.guards]
    ranges = program.range_constraints
    formulas += [each > 1 for each in symbols if each in ranges and ranges[each].lower == 2]
    for node in program.graph.find_nodes(
        op="call_function", target=torch.ops.aten._assert_scalar.default
    ):
        formula = _formula(
            node.args[0].meta["val"] if isinstance(node.args[0], torch.fx.Node) else node.args[0]
        )
        if formula.free_symbols <= symbols:
            formulas.append(formula)
            program.graph.erase_node(node)
    if run_module is not None:
        doubted = {symbol for formula in formulas for symbol in formula.free_symbols & symbols}
        symbols = {
            each for each in doubted if _agrees_at_one(each, program, examples, leaves, run_module)
        }
    return Conditions(formulas, frozenset(symbols))


def _formula(size: Any) -> Any:
    return size.node.expr if hasattr(size, "node") else sympy.sympify(size)


def _agrees_at_one(
    symbol: Any,
    program: Any,
    examples: Sequence[Any],
    leaves: Sequence[Any],
    run_module: Callable[[list[Any]], Any],
) -> bool:
    cut = [
        leaf[
            tuple(slice(1 if _formula(size) == symbol else None) for size in example.shape)
        ].contiguous()
        if torch.is_tensor(leaf)
        else leaf
        for leaf, example in zip(leaves, examples, strict=True)
    ]
    try:
        results = run_program(program, cut)[0]
        for position, expected in zip(user_outputs(program), run_module(cut), strict=True):
            expected, found = torch.as_tensor(expected), torch.as_tensor(results[position])
            largest = (
                expected.abs().nan_to_num(0, 0).max().item()
                if expected.is_floating_point() or expected.is_complex()
                else 0
            )
            allowed = _TOLERANCES.get(expected.element_size(), 1e-3) * largest
            torch.testing.assert_close(found, expected, rtol=0, atol=allowed, equal_nan=True)
    except Exception:  # The module may raise anything for a size that it does not take.
        return False
    return True
