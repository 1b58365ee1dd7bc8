"""Each operator's declaration is complete, and its traits are true of it."""

import importlib
import pkgutil
from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np
import pytest

from tosaspv import GraphError, ops
from tosaspv.conformance.graphs.random_samples import random_case
from tosaspv.ir import Node
from tosaspv.ops import families, reference
from tosaspv.ops.declaration import OPERATORS, operator_of
from tosaspv.ops.parameters import Kind
from tosaspv.ops.traits import Trait
from tosaspv.serializer.tosa_schema import OPERATOR_NAMES
from tosaspv.spirv.tables import TOSA_INSTRUCTIONS

for _family in pkgutil.iter_modules(families.__path__, "tosaspv.ops.families."):
    importlib.import_module(_family.name)


@pytest.mark.parametrize("name", OPERATORS)
def test_the_declaration_is_complete(name):
    op, builder = OPERATORS[name], name.lower()
    parts = {
        "a docstring": op.__doc__,
        f"a numpy reference (@{builder}.reference)": op.has_reference,
        "an export from ops/__init__.py": builder in ops.__all__ and getattr(ops, builder) is op,
        "an instruction number in spirv/tables.py": name in TOSA_INSTRUCTIONS or op is ops.identity,
        "a number in importers/flatbuffer/schema.py": name in OPERATOR_NAMES.values(),
    }
    missing = [part for part, is_there in parts.items() if not is_there]
    assert not missing, f"{name} lacks {'; '.join(missing)}"


class Use(NamedTuple):
    """A node of a random graph, with its operands' elements and its result's."""

    node: Node
    arrays: list[np.ndarray]
    result: np.ndarray

    def on(self, change):
        """The result if `change` is made to each operand that is neither constant nor a shape."""
        kinds = [kind for _, kind, _ in operator_of(self.node).operands]
        kinds += kinds[-1:] * (len(self.arrays) - len(kinds))
        arrays = [
            change(array) if kind in (Kind.TENSOR, Kind.TENSORS) else array
            for kind, array in zip(kinds, self.arrays, strict=True)
        ]
        return operator_of(self.node).compute(self.node, arrays)[0]


@pytest.fixture(scope="module")
def uses():
    found = defaultdict(list)
    for seed in range(600):
        case = random_case(seed)
        live = dict(zip(case.graph.inputs, case.inputs, strict=True))
        for node in reference.steps(case.graph, live):
            arrays = [reference.data_of(value, live) for value in node.inputs]
            found[node.op.name].append(Use(node, arrays, live[node.output]))
    return found


def same(left, right):
    left, right = left.astype(np.float64), right.astype(np.float64)
    return np.array_equal(left, right, equal_nan=True)


def elements(*arrays):
    return Counter(
        np.concatenate([a.astype(np.float64).ravel() for a in arrays]).view("i8").tolist()
    )


def names(op, *kinds):
    return [name for name, kind, _ in op.parameters if kind in kinds]


def is_elementwise(op, uses):
    def flipped(array):
        return np.flip(array, 0) if array.ndim > 1 else array

    return all(
        use.result.shape == np.broadcast_shapes(use.arrays[0].shape, use.result.shape)
        and same(use.on(flipped), flipped(use.result))
        for use in uses
    )


def broadcasts(op, uses):
    node = next(use.node for use in uses if use.result.size > 1)
    single = ops.input("single", [1] * node.output.rank, node.inputs[0].dtype)
    others = [ops.input("x", node.output.shape, value.dtype) for value in node.inputs[1:2]]
    operands = [single, *others, *node.inputs[2:]]
    return bool(others) and op.build(operands, node.attributes).output.type == node.output.type


def commutes(op, uses):
    return all(
        same(op.compute(node, [second, first, *others])[0], result)
        for node, (first, second, *others), result in uses
    )


def converts(op, uses):
    return all(
        same(use.on(fill), fill(use.result))
        for use in uses
        for fill in (np.zeros_like, np.ones_like)
    ) and any(use.result.dtype != use.arrays[0].dtype for use in uses)


def shifts(op, uses):
    node, (first, second, *others), _ = uses[0]
    try:
        op.evaluate(node, [first, np.full_like(second, 8 * second.itemsize), *others])
    except GraphError as error:
        return error.faults[0].rule == "shift"
    return False


def is_signless(op, uses):
    def unsigned(array):
        return array.view(f"u{array.itemsize}") if array.dtype.kind == "i" else array

    return all(same(use.on(unsigned), use.result) for use in uses)


def moves_data(op, uses):
    return all(elements(use.result).keys() <= elements(*use.arrays).keys() for use in uses)


def is_view(op, uses):
    return op.has(Trait.MOVES_DATA) and len(names(op, Kind.TENSOR)) == 1


def repeats(op, uses):
    return op.has(Trait.MOVES_DATA) and (
        op.has(Trait.INDEXED) or any(elements(use.result) - elements(*use.arrays) for use in uses)
    )


def chooses(op, uses):
    def numbers(*arrays):
        return np.concatenate([array.astype(np.float64).ravel() for array in arrays])

    def is_chosen(use):
        if use.result.dtype != use.arrays[-1].dtype:
            return True  # A verdict, or a position.
        bounds = np.array([use.node.attributes[name] for name in names(op, Kind.SCALAR)])
        results = numbers(use.result)
        return np.isin(results[~np.isnan(results)], numbers(*use.arrays, bounds)).all()

    def widened(array):
        return array.astype(np.int64 if array.dtype.kind in "bi" else np.float32)

    return all(is_chosen(use) and same(use.on(widened), use.result) for use in uses)


def reduces(op, uses):
    def keeps_axis(node):
        shape, axis = node.inputs[0].shape, node.attributes["axis"]
        return node.output.shape == (*shape[:axis], 1, *shape[axis + 1 :])

    return "axis" in names(op, Kind.INT) and all(keeps_axis(use.node) for use in uses)


def convolves(op, uses):
    operands = [name for name, _, _ in op.operands]
    return operands == ["input", "weight", "bias", "input_zp", "weight_zp"]


IS_TRUE = {
    Trait.ELEMENTWISE: is_elementwise,
    Trait.BROADCASTS: broadcasts,
    Trait.COMMUTES: commutes,
    Trait.CONVERTS: converts,
    Trait.SHIFTS: shifts,
    Trait.SIGNLESS: is_signless,
    Trait.MOVES_DATA: moves_data,
    Trait.VIEW: is_view,
    Trait.REPEATS: repeats,
    Trait.CHOOSES: chooses,
    Trait.INDEXED: lambda op, uses: "indices" in names(op, Kind.TENSOR),
    Trait.REDUCES: reduces,
    Trait.CONVOLVES: convolves,
}


def is_true(trait, op, uses):
    try:
        return IS_TRUE[trait](op, uses)
    except (ValueError, GraphError):  # It cannot even be used in the way that the trait says.
        return False


@pytest.mark.parametrize("name", OPERATORS)
def test_its_traits_are_true(name, uses):
    op = OPERATORS[name]
    assert uses[name] or not op.traits, f"no random step makes {name}, so its traits are untested"
    untrue = [trait.name for trait in op.traits if not is_true(trait, op, uses[name])]
    assert not untrue, f"{name} does not behave as {', '.join(untrue)} says"


def test_every_trait_has_a_test():
    assert IS_TRUE.keys() == set(Trait)
