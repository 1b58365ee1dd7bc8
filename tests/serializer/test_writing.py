import re

import numpy as np
import pytest
from support.cases import sample
from support.interfaces import with_callers_types
from support.model_files import content_of

from tosaspv import load, ops
from tosaspv.conformance.graphs.random_samples import random_case
from tosaspv.ir import DType, Graph, GraphError, Input, Node, TensorType, UnsupportedError
from tosaspv.ops.checker import require_valid
from tosaspv.ops.reference import evaluate
from tosaspv.serializer import deserialize, serialize
from tosaspv.spirv.tables import TOSA_INSTRUCTIONS
from tosaspv.toolchain.tools import spirv_dis, spirv_val

DTYPES = [dtype for dtype in DType if dtype not in (DType.INT64, DType.SHAPE)]


def round_trip(graph):
    module = serialize(graph)
    assert spirv_val(module.code) is None
    (again,) = deserialize(*module)
    require_valid(again)
    assert [(x.name, x.type) for x in again.inputs] == [(x.name, x.type) for x in graph.inputs]
    assert [(name, y.type) for name, y in again.outputs.items()] == [
        (name, y.type) for name, y in graph.outputs.items()
    ]
    assert serialize(again).code == module.code
    return again


def text_of(graph):
    return spirv_dis(serialize(graph).code)


def adding(data):
    x = ops.input("x", data.shape, data.dtype)
    return Graph([x], ops.add(x, ops.const(data)))


def test_every_instruction_comes_back_as_it_was():
    written = set()
    for case in sample("positive"):
        graph = load(case.folder / case.graph_file)
        again = round_trip(graph)
        written |= {node.op.name for node in again.nodes}
        if all(node.op.name != "IDENTITY" for node in graph.nodes):
            assert content_of(again) == content_of(graph), case.folder.name
    assert written == set(TOSA_INSTRUCTIONS)


@pytest.mark.parametrize("seed", range(40))
def test_random_graphs_give_the_same_results(seed):
    case = random_case(seed)
    assert case.mismatch(evaluate(round_trip(case.graph), case.inputs)) is None


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_constants_keep_every_bit(dtype):
    rng = np.random.default_rng(0)
    constants = []
    for shape in [(), (1,), (2, 1, 3), (16,), (17,), (16, 16)]:
        if dtype.is_float:
            raw = rng.integers(0, 256, (*shape, dtype.numpy.itemsize), np.uint8)
            data = raw.view(dtype.numpy).reshape(shape)
        else:
            low, high = (0, 1) if dtype is DType.BOOL else dtype.range
            data = np.array(rng.integers(low, high, shape, endpoint=True)).astype(dtype.numpy)
        constants.append(ops.const(data, dtype))
    again = round_trip(Graph([], constants))
    assert [y.known.tobytes() for y in again.outputs.values()] == [
        constant.known.tobytes() for constant in constants
    ]


def test_the_two_zeros_stay_apart():
    x = ops.input("x", [2], "f16")
    again = round_trip(Graph([x], [ops.clamp(x, -0.0, 0.0), ops.add(x, np.float16([0.0, -0.0]))]))
    clamp, add = again.nodes
    assert np.signbit(list(clamp.attributes.values())[:2]).tolist() == [True, False]
    assert np.signbit(add.inputs[1].known).tolist() == [False, True]


def test_rank_0_is_kept_apart_from_one_element():
    x, vector = ops.input("x", [], "f32"), ops.input("vector", [1], "f32")
    outputs = [ops.add(x, ops.reshape(vector, [])), ops.argmax(vector, 0), ops.reshape(x, [1])]
    graph = Graph([x, vector], outputs)
    assert str(round_trip(graph)) == str(graph)


def test_awkward_interfaces():
    x, unused = ops.input('größe/"x":0', [2], "i32"), ops.input("", [3], "i4")
    y = ops.abs(x)
    outputs = {"y": y, "same": ops.identity(y), x.name: x, "constant": ops.const([1, 2])}
    types = {x.name: "int64", "same": "int64", "y": "uint32", "constant": "uint32"}
    graph = with_callers_types(Graph([x, unused], outputs, "my graph"), **types)
    again = round_trip(graph)
    assert (again.name, again.interface) == ("my graph", graph.interface)
    results = evaluate(again, [np.int32([-3, 4]), np.zeros(3, np.int8)])
    assert [result.tolist() for result in results] == [[3, 4], [3, 4], [-3, 4], [1, 2]]


def test_only_the_capabilities_used_are_declared():
    def capabilities(dtype):
        x = ops.input("x", [2], dtype)
        return set(re.findall(r"OpCapability (\w+)", text_of(Graph([x], x))))

    base = {"Shader", "VulkanMemoryModel", "TensorsARM", "GraphARM"}
    extra = {"f32": [], "bool": [], "i4": ["Int8"], "i48": ["Int64"], "f16": ["Float16"]}
    extra |= {"bf16": ["BFloat16TypeKHR"], "fp8e5m2": ["Float8EXT"]}
    for dtype, added in extra.items():
        assert capabilities(dtype) == base | set(added)


def test_the_bytes_do_not_depend_on_how_constants_are_held():
    data = np.arange(64, dtype=np.int32).reshape(8, 8)
    x, shared = ops.input("x", [8, 8], "i32"), ops.const(data)
    once = serialize(Graph([x], ops.sub(ops.add(x, shared), shared)))
    twice = serialize(Graph([x], ops.sub(ops.add(x, np.asfortranarray(data)), data.copy())))
    assert once.code == twice.code
    assert len(twice.constants) == 1
    dense, splat = np.full((200, 200), 7, np.int32), np.broadcast_to(np.int32(7), (200, 200))
    assert serialize(adding(dense)).code == serialize(adding(splat)).code


def test_a_huge_splat_takes_no_room():
    graph = adding(np.broadcast_to(np.float32(-0.0), (3, 2**27)))
    module = serialize(graph)
    assert len(module.code) < 1000 and not module.constants
    data = round_trip(graph).constants[0].data
    assert data.strides == (0, 0) and np.signbit(data[2, -1])


def test_a_nearly_uniform_constant_is_stored_whole():
    data = np.zeros(2**15, np.float32)
    data[-1] = -0.0
    assert round_trip(adding(data)).constants[0].data.tobytes() == data.tobytes()


def test_a_long_chain_needs_no_recursion():
    value = x = ops.input("x", [4], "f32")
    for _ in range(5000):
        value = ops.abs(value)
    assert len(round_trip(Graph([x], value)).nodes) == 5000


def test_what_spirv_cannot_hold_is_refused():
    x = ops.input("x" * 300_000, [1], "i8")
    with pytest.raises(UnsupportedError, match="65,535 words"):
        serialize(Graph([x], x))
    x = Input(TensorType(DType.INT8, (2**32,)), "x")
    with pytest.raises(UnsupportedError, match="each dimension must be from 1 to 4,294,967,295"):
        serialize(Graph([x], x))
    x = ops.input("x", [2], "i8")
    node = Node(ops.tile, [x, ops.const_shape([2**31])], {}, [x.type])
    with pytest.raises(GraphError, match=r"TILE: .*\[2147483648\] in 32 bits"):
        serialize(Graph([x], node.output))
