"""Seeded damage that leaves an ONNX model a whole protobuf, and so reaches the translators."""

import numpy as np
from onnx import AttributeProto, ModelProto, helper, numpy_helper

from tosaspv.importers.onnx.translators import TRANSLATORS

_NUMBERS = (
    0,
    1,
    -1,
    2,
    3,
    -2,
    5,
    7,
    -9,
    64,
    65536,
    2**31 - 1,
    -(2**31),
    2**40,
    2**63 - 1,
    -(2**63),
)
_REALS = (0.0, -1.0, 0.5, 3.0, 1e-30, 1e9, 3e38, np.inf, -np.inf, np.nan)
_TYPES = (
    np.float32,
    np.float16,
    np.float64,
    np.int8,
    np.uint8,
    np.int32,
    np.int64,
    np.uint64,
    bool,
)


def mutant_of(proto, rng):
    """`rng` is a `random.Random`."""
    mutant = ModelProto()
    mutant.CopyFrom(proto)
    for _ in range(rng.choice((1, 1, 2, 3))):
        rng.choice(_EDITS)(mutant, rng)
    return mutant


def _changed(items, choices, rng):
    items, place = list(items), rng.randrange(len(items) + 1)
    items[place : place + rng.randrange(2)] = [rng.choice(choices)] * rng.choice((0, 1, 1, 1))
    return items


def _change_attribute(model, rng):
    attributes = [each for node in model.graph.node for each in node.attribute]
    if not attributes:
        return
    attribute = rng.choice(attributes)
    match attribute.type:
        case AttributeProto.INT:
            attribute.i = rng.choice(_NUMBERS)
        case AttributeProto.FLOAT:
            attribute.f = rng.choice(_REALS)
        case AttributeProto.INTS:
            attribute.ints[:] = _changed(attribute.ints, _NUMBERS, rng)
        case _:
            attribute.s = bytes(_changed(attribute.s, b"a,.->\xff", rng))


def _replace_attribute(model, rng):
    node = rng.choice(model.graph.node)
    if node.attribute:
        name = node.attribute.pop(rng.randrange(len(node.attribute))).name
        if value := rng.choice((None, None, 2, 0.5, "text", [1, 2], [0.5], ["a"])):
            node.attribute.append(helper.make_attribute(name, value))


def _change_constant(model, rng):
    if not model.graph.initializer:
        return
    tensor = rng.choice(model.graph.initializer)
    array = numpy_helper.to_array(tensor).copy()
    number = np.array(rng.choice(_REALS if array.dtype.kind == "f" else _NUMBERS))
    with np.errstate(all="ignore"):
        if array.size and rng.random() < 0.6:
            array.flat[rng.randrange(array.size)] = number.astype(array.dtype)
        elif rng.random() < 0.7:
            array = np.resize(array, _changed(array.shape, range(4), rng))
        else:
            array = array.astype(rng.choice(_TYPES))
    tensor.CopyFrom(numpy_helper.from_array(array, tensor.name))


def _change_input(model, rng):
    if not model.graph.input:
        return
    type = rng.choice(model.graph.input).type.tensor_type
    sizes = _changed([each.dim_value for each in type.shape.dim], _NUMBERS, rng)
    if rng.random() < 0.2:
        type.elem_type = rng.randrange(30)
    else:
        del type.shape.dim[:]
        for size in sizes:
            type.shape.dim.add(dim_value=size)


def _rewire(model, rng):
    node = rng.choice(model.graph.node)
    names = ["", *(name for each in model.graph.node for name in (*each.input, *each.output))]
    edges = rng.choice((node.input, node.input, node.input, node.output))
    edges[:] = _changed(edges, names, rng)


def _change_operator(model, rng):
    node = rng.choice(model.graph.node)
    node.domain, node.op_type = rng.choice(sorted(TRANSLATORS))
    del node.attribute[rng.randrange(len(node.attribute) + 1) :]


def _change_opset(model, rng):
    model.opset_import[0].version = rng.randrange(30)


_EDITS = (
    *(_change_attribute, _change_constant, _change_input) * 3,
    *(_replace_attribute, _rewire, _rewire, _change_operator, _change_opset),
)
