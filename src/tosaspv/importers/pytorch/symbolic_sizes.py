"""The sizes in an exported program, once its symbols have values."""

from collections.abc import Mapping
from typing import Any

import sympy
import torch

from tosaspv.importers.pytorch.size_conditions import Conditions
from tosaspv.importers.pytorch.torch_tensors import Wanted
from tosaspv.ir import InputError, Ints

_NUMBER_TYPES = {
    (bool, torch.SymBool): torch.bool,
    (int, torch.SymInt): torch.int64,
    (float, torch.SymFloat): torch.float32,
}


def is_fixed(size: Any) -> bool:
    return isinstance(size, int) or bool(size.node.expr.is_number)


class Sizes:
    def __init__(self) -> None:
        self._symbols: dict[Any, Any] = {}
        self._formulas: dict[Any, int] = {}

    def of(self, size: Any) -> int | None:
        """None if it depends on data."""
        if isinstance(size, int):
            return size
        formula = size.node.expr
        if formula not in self._formulas:
            found = sympy.sympify(formula.xreplace(self._symbols))
            if not found.is_number:
                return None
            self._formulas[formula] = int(found)
        return self._formulas[formula]

    def wanted(self, example: Any) -> Wanted | None:
        """From the tensor or the number that the program holds for a result."""
        if not isinstance(example, torch.Tensor):
            types = (dtype for kinds, dtype in _NUMBER_TYPES.items() if isinstance(example, kinds))
            return next((Wanted(dtype, ()) for dtype in types), None)
        sizes = [self.of(size) for size in example.shape]
        shape = tuple(size for size in sizes if size is not None)
        return Wanted(example.dtype, shape) if len(shape) == len(sizes) else None

    def learn(self, size: Any, found: int) -> None:
        """Give its value to a symbol that `size` is a formula of, if just one has none yet."""
        if not isinstance(size, torch.SymInt):
            return
        formula = sympy.sympify(size.node.expr.xreplace(self._symbols))
        if len(formula.free_symbols) == 1:
            [symbol] = formula.free_symbols
            roots = [sympy.Integer(found)] if formula == symbol else sympy.solve(formula - found)
            self._symbols.update((symbol, root) for root in roots if root.is_integer)

    def bind(self, inputs: Mapping[str, tuple[Any, Ints]], ranges: Mapping[Any, Any]) -> None:
        """`inputs` has the program's example of each input, and the shape that it is to have."""
        for name, (example, shape) in inputs.items():
            refusal = f"input {name!r} cannot have the shape {list(shape)}"
            if len(shape) != example.ndim:
                raise InputError(f"{refusal}: it was exported with rank {example.ndim}")
            for axis, (size, given) in enumerate(zip(example.shape, shape, strict=True)):
                self.learn(size, given)
                if (needed := self.of(size)) != given:
                    rule = f"be {needed}" if needed is not None else f"have the form {size}"
                    raise InputError(f"{refusal}: its dimension {axis} must {rule}")
                bounds = None if is_fixed(size) else ranges.get(size.node.expr)
                # Whether 1 will do where the least size is 2 is among the `Conditions`.
                if bounds and (given > bounds.upper or 2 < bounds.lower > given):
                    rule = (
                        f"at most {bounds.upper}"
                        if given > bounds.upper
                        else f"at least {bounds.lower}"
                    )
                    raise InputError(f"{refusal}: its dimension {axis} must be {rule}")

    def broken_among(self, conditions: Conditions) -> Any:
        """The first that these sizes make false, or None."""
        ones = (symbol for symbol in conditions.may_be_one if self._symbols.get(symbol) == 1)
        choices = self._symbols, self._symbols | dict.fromkeys(ones, sympy.Integer(2))
        for formula in conditions.formulas:
            if all(formula.xreplace(symbols) == sympy.false for symbols in choices):
                return formula
        return None
