"""One call of an operator: evaluated by PyTorch if it can be, and otherwise translated."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils import _pytree as pytree

from tosaspv.decompose.layout import shapes
from tosaspv.decompose.quantized.forms import Scaled, Tabulated, table_of
from tosaspv.decompose.source_checks import computing_in
from tosaspv.importers.pytorch.aten_table import (
    COMPLEX_FORMS,
    INTEGER_FORMS,
    TRANSLATORS,
    Nature,
    Translator,
    found_in,
)
from tosaspv.importers.pytorch.torch_tensors import (
    TorchTensor,
    Wanted,
    array_of,
    element_of,
    tensor_of,
)
from tosaspv.importers.unread import require_defaults
from tosaspv.ir import Ints, UnsupportedError, Value
from tosaspv.support.wording import first_line

_SMALL = 2**16
"""So many elements are always worth computing when compiling."""
_WITHOUT_EFFECT = {"dtype", "layout", "device", "pin_memory", "memory_format", "non_blocking"}
_WITHOUT_EFFECT |= {"implicit", "sparse_grad", "out_dtype", "output_dtype"}
"""Arguments that change no element, or whose effect is the result's type."""
_MOVES = (Nature.MOVES, Nature.MOVES_BY_MEMORY, Nature.SIZES_ITSELF)
_NARROW_FLOATS = (torch.float16, torch.bfloat16)


def sized_by_data() -> UnsupportedError:
    return UnsupportedError("the shape of its result depends on data")


def reason_for_lacking(target: Any) -> UnsupportedError:
    tags = getattr(target, "tags", ())
    if torch.Tag.nondeterministic_seeded in tags:
        return UnsupportedError("it draws random numbers, which a TOSA graph must be given")
    if torch.Tag.dynamic_output_shape in tags:
        return sized_by_data()
    return UnsupportedError("this operator is not supported")


def tensors_in(arguments: Any) -> Iterator[TorchTensor]:
    if isinstance(arguments, TorchTensor):
        yield arguments
    elif isinstance(arguments, list | tuple):
        for each in arguments:
            yield from tensors_in(each)


class AtenCall(NamedTuple):
    target: Any
    args: Sequence[Any]
    kwargs: Mapping[str, Any]
    wanted: Sequence[Wanted | None]
    """For each result. It is None if the program does not know the shape."""
    used: Sequence[bool]
    memory: tuple[Ints, int] | None = None
    """The strides and the offset of the first operand, where they matter."""

    def results(self) -> list[Any]:
        """Tensors, or plain numbers. One that is not used may be None."""
        translator = found_in(TRANSLATORS, self.target)
        operands = [*tensors_in([self.args, [*self.kwargs.values()]])]
        if all(each.data is not None for each in operands) and self._is_evaluated(
            translator, operands
        ):
            return self._evaluated()
        if all(each and not each.size for each in self.wanted):
            return [_empty(each) for each in self.wanted if each]
        types = [each.dtype for each in (*operands, *self.wanted) if each]
        if any(dtype.is_complex for dtype in types):
            return self._on_complex(translator)
        if translator is None:
            raise reason_for_lacking(self.target)
        if any(each.form or each.groups for each in operands):
            return self._on_integers(translator, operands)
        return self._translated(translator)

    def _is_evaluated(self, translator: Translator | None, operands: list[TorchTensor]) -> bool:
        """What is much larger than its operands is left for folding to judge."""
        if translator is None:
            return torch.Tag.nondeterministic_seeded not in getattr(self.target, "tags", ())
        if translator.nature in (Nature.NEVER_EVALUATED, Nature.MOVES_BY_MEMORY):
            return False
        size = sum(each.size for each in self.wanted if each)
        is_modest = size <= max(_SMALL, 2 * sum(each.size for each in operands))
        is_wide = any(each and each.dtype.itemsize == 8 for each in self.wanted)
        return is_modest or is_wide or self.target.is_view

    def _evaluated(self) -> list[Any]:
        def data_of(tensor: TorchTensor) -> Any:
            return tensor.data.contiguous() if tensor.size <= _SMALL else tensor.data

        # Known tensors need not have the strides that the program had in mind.
        function = torch.reshape if self.target is torch.ops.aten.view.default else self.target
        args, kwargs = pytree.tree_map_only(TorchTensor, data_of, (self.args, self.kwargs))
        try:
            returned = function(*args, **kwargs)
        except Exception as error:  # PyTorch's errors share no other base.
            raise UnsupportedError(f"PyTorch fails on it: {first_line(error)}") from None
        return [
            TorchTensor.of(each.resolve_conj().resolve_neg()) if torch.is_tensor(each) else each
            for each in _listed(returned)
        ]

    def _translated(self, translator: Translator) -> list[Any]:
        first = self.args[0]
        if None in self.wanted and translator.nature is not Nature.SIZES_ITSELF:
            raise sized_by_data()
        with computing_in(self._wide_element()):
            returned = _listed(self._called(translator))
            results: list[TorchTensor | None] = []
            for position, (wanted, is_used) in enumerate(zip(self.wanted, self.used, strict=True)):
                if wanted and not wanted.size:
                    results.append(_empty(wanted))
                elif not is_used:
                    results.append(None)
                elif position >= len(returned):
                    raise UnsupportedError(f"its result {position} is not supported")
                else:
                    result = returned[position]
                    result = result() if callable(result) else result
                    if translator.nature in _MOVES:
                        result = TorchTensor.stored_as(result, first.dtype)
                    results.append(_as_declared(result, wanted))
        return results

    def _wide_element(self) -> np.dtype[Any] | None:
        """The 64-bit type in which it computes, if it does."""
        results = {each.dtype for each in self.wanted[:1] if each}
        if torch.float64 in results | {each.dtype for each in tensors_in(self.args) if each.shape}:
            return np.dtype(np.float64)
        return np.dtype(np.int64) if torch.int64 in results else None

    def _on_complex(self, translator: Translator | None) -> list[Any]:
        if special := found_in(COMPLEX_FORMS, self.target):
            return self._translated(special)
        if translator is None or translator.nature not in (*_MOVES, Nature.NEVER_EVALUATED):
            raise UnsupportedError("it is not supported on complex numbers")
        if translator.nature is Nature.NEVER_EVALUATED:
            return self._translated(translator)
        real, imaginary = (self._moving(part) for part in self.args[0].parts)
        pairs = zip(real, imaginary, strict=True)
        return [a and TorchTensor.of_parts(a.stored, b.stored) for a, b in pairs]

    def _moving(self, tensor: TorchTensor) -> list[Any]:
        """The results, with `tensor` in place of the first operand."""
        wanted = [each and each._replace(dtype=tensor.dtype) for each in self.wanted]
        return self._replace(args=[tensor, *self.args[1:]], wanted=wanted).results()

    def _on_integers(self, translator: Translator, operands: list[TorchTensor]) -> list[Any]:
        """As `_translated`, but the results have integer forms where they can."""
        first, wanted = self.args[0], self.wanted[0]
        special = found_in(INTEGER_FORMS, self.target)
        if special and wanted and not any(self.used[1:]) and (scaled := self._called(special)):
            if scaled.integers.shape != wanted.shape:
                scaled = _reshaped(scaled, wanted)
            if scaled:
                return [TorchTensor.dequantized(scaled, wanted.dtype), *[None] * len(self.used[1:])]
        if translator.nature in _MOVES and first.scaled and first.scaled.is_uniform:
            integers = first.scaled.integers
            dtype = getattr(torch, integers.dtype.numpy.name)
            is_known = integers.known is not None
            held = TorchTensor.of(tensor_of(integers.known)) if is_known else None
            moved = self._moving(held or TorchTensor.stored_as(integers, dtype))
            if all(each is None or each.size for each in moved):
                forms = (each and first.scaled.with_integers(each.stored) for each in moved)
                return [form and TorchTensor.dequantized(form, first.dtype) for form in forms]
        results = self._translated(translator)
        is_pointwise = torch.Tag.pointwise in getattr(self.target, "tags", ())
        if is_pointwise and results[0] and results[0].dtype.is_floating_point:
            results[0].form = results[0].form or self._tabulated(operands, results[0])
        return results

    def _tabulated(self, operands: list[TorchTensor], result: TorchTensor) -> Tabulated | None:
        """The result for each of the 256 values of the one i8 tensor that it varies with."""
        sources, tables = set(), {}
        for each in operands:
            if each.data is not None and each.size == 1:
                tables[each] = each
            elif table := table_of(each.form, element_of(each.dtype)):
                sources.add(table.integers)
                tables[each] = TorchTensor.of(tensor_of(table.reals))
            else:
                return None
        if [source.shape for source in sources] != [result.shape]:
            return None
        args, kwargs = pytree.tree_map_only(TorchTensor, tables.get, (self.args, self.kwargs))
        reals = self._replace(args=args, kwargs=kwargs)._evaluated()[0].data
        return Tabulated(sources.pop(), array_of(reals).reshape(-1))

    def _called(self, translator: Translator) -> Any:
        """None if the translator needs an integer form that an operand lacks."""
        positional, keywords = self._bound(translator)
        kinds = [*translator.positional, *translator.rest * len(positional)]
        pairs = [*zip(kinds, positional, strict=False)]
        if any(
            not each.scaled for kind, given in pairs if kind is Scaled for each in tensors_in(given)
        ):
            return None
        dtype = self._computing_type(translator, [given for kind, given in pairs if kind is Value])
        convert = functools.partial(_argument, dtype=dtype, is_moved=False)
        arguments = [convert(kind, given) for kind, given in pairs[1:]]
        arguments.insert(0, convert(*pairs[0], is_moved=translator.nature in _MOVES))
        keywords = {name: convert(translator.keywords[name], x) for name, x in keywords.items()}
        supplied = {"result": self.wanted[0], "memory": self.memory}
        keywords |= {name: each for name, each in supplied.items() if name in translator.keywords}
        return translator.function(*arguments, **keywords)

    def _bound(self, translator: Translator) -> tuple[list[Any], dict[str, Any]]:
        """The arguments that the translator takes, with their defaults."""
        if not hasattr(self.target, "_schema"):
            return [*self.args], {}
        positional, keywords = [], {}
        for position, declared in enumerate(self.target._schema.arguments):
            name, default = declared.name, declared.default_value
            given = (
                self.args[position] if position < len(self.args) else self.kwargs.get(name, default)
            )
            if not declared.kwarg_only and (
                translator.rest or position < len(translator.positional)
            ):
                positional.append(given)
            elif name in translator.keywords:
                keywords[name] = given
            else:
                require_defaults({name: given}, _WITHOUT_EFFECT, {name: default}, "argument")
        return positional, keywords

    def _computing_type(self, translator: Translator, operands: Sequence[Any]) -> Any:
        if translator.nature is Nature.COMPARES:
            return torch.result_type(*map(_like, operands))
        if translator.nature is not Nature.PROMOTES or self.wanted[0] is None:
            return None
        dtype = self.wanted[0].dtype
        # PyTorch computes on narrow floats in f32, and so does not round a plain number first.
        if dtype in _NARROW_FLOATS and any(_is_finer(each, dtype) for each in operands):
            return torch.float32
        return dtype


def _listed(returned: Any) -> list[Any]:
    return [*returned] if isinstance(returned, list | tuple) else [returned]


def _empty(wanted: Wanted) -> TorchTensor:
    return TorchTensor.of(torch.empty(wanted.shape, dtype=wanted.dtype))


def _like(operand: Any) -> Any:
    """All that PyTorch's rules of promotion ask of it."""
    if not isinstance(operand, TorchTensor):
        return operand
    return torch.empty(operand.shape, dtype=operand.dtype, device="meta")


def _is_finer(operand: Any, dtype: Any) -> bool:
    if isinstance(operand, TorchTensor):
        return operand.dtype in (torch.float32, torch.float64)
    return operand is not None and torch.tensor(float(operand)).to(dtype).item() != operand


def number_as_tensor(number: complex) -> TorchTensor:
    dtype = torch.float64 if isinstance(number, float) else None
    return TorchTensor.of(torch.tensor(number, dtype=dtype))


def _argument(kind: type | None, given: Any, dtype: Any, is_moved: bool) -> Any:
    if isinstance(given, list | tuple):
        return [_argument(kind, each, dtype, is_moved) for each in given]
    if kind is Value and isinstance(given, int | float):
        given = number_as_tensor(given)
    if not isinstance(given, TorchTensor) or kind is TorchTensor:
        return given
    if kind is None:
        raise UnsupportedError("an argument depends on data, and must be known when compiling")
    if kind is Scaled:
        return given.scaled
    value = given.stored if is_moved else given.converted(dtype or given.dtype).value
    return shapes.with_rank(value, 1)


def _as_declared(result: Value | TorchTensor, wanted: Wanted | None) -> TorchTensor:
    if wanted is None:
        assert isinstance(result, TorchTensor)
        return result
    if isinstance(result, Value):
        return TorchTensor.holding(shapes.reshape(result, wanted.shape), wanted.dtype)
    if result.shape == wanted.shape:
        return result.converted(wanted.dtype)
    if result.dtype.is_complex:
        return TorchTensor.of_parts(*(shapes.reshape(x.stored, wanted.shape) for x in result.parts))
    reshaped = TorchTensor.stored_as(shapes.reshape(result.stored, wanted.shape), result.dtype)
    return reshaped.converted(wanted.dtype)


def _reshaped(scaled: Scaled, wanted: Wanted) -> Scaled | None:
    if not scaled.is_uniform:
        return None
    return scaled.with_integers(shapes.reshape(scaled.integers, wanted.shape))
