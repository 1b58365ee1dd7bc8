"""What a VGF's table of constants asks of a module, and says about its weights."""

import numpy as np

from tosaspv import ops
from tosaspv.ir import Array, DType, Graph
from tosaspv.serializer.constant_bits import as_bits, checksum
from tosaspv.serializer.writing import Module
from tosaspv.spirv import Op, read_instructions

_SPARSE_TYPES = (DType.INT4, DType.INT8, DType.FP16, DType.FP32)
_GROUP, _ZEROS = 4, 2
_INPUT_CHANNELS = 3
_NUMBER_WORD = 3
"""Of OpGraphConstantARM."""


def numbered_from(first: int, module: Module) -> Module:
    """With consecutive GraphConstantIDs, in the order of those that it has.

    ExecuTorch and Arm's game SDK take a constant's index in the table for its id.
    """
    numbers = {old: new for new, old in enumerate(sorted(module.constants), first)}
    constants = {new: module.constants[old] for old, new in numbers.items()}
    if all(old == new for old, new in numbers.items()):
        return Module(module.code, constants)
    words = np.frombuffer(module.code, "<u4").copy()
    for opcode, _, offset in read_instructions(module.code):
        if opcode == Op.GraphConstantARM:
            position = offset // words.itemsize + _NUMBER_WORD
            words[position] = numbers[int(words[position])]
    return Module(words.tobytes(), constants)


def sparse_axes(graph: Graph, module: Module) -> dict[int, int]:
    """By id, the axis of each weight that is 2:4 sparse, which a runner tells the driver.

    As in Arm's converter, these are the weights of a CONV2D or a TRANSPOSE_CONV2D above 1x1.
    """
    convolutions = (node for node in graph.nodes if node.op in (ops.conv2d, ops.transpose_conv2d))
    weights = {node.inputs[1] for node in convolutions}
    sparse = {
        (data.shape, checksum(data))
        for weight in weights
        if weight.dtype in _SPARSE_TYPES and (data := weight.known) is not None
        if data.shape[1:3] != (1, 1) and _is_sparse(data)
    }
    shapes = {shape for shape, _ in sparse}
    return {
        number: _INPUT_CHANNELS
        for number, data in module.constants.items()
        if data.shape in shapes and (data.shape, checksum(data)) in sparse
    }


def _is_sparse(weight: Array) -> bool:
    """Vulkan asks for whole groups. The first filter alone rules out nearly every dense weight."""
    return weight.shape[_INPUT_CHANNELS] % _GROUP == 0 and all(
        (as_bits(filters) == 0).reshape(-1, _GROUP).sum(axis=1, dtype=np.uint8).min() >= _ZEROS
        for filters in (weight[:1], weight)
    )
