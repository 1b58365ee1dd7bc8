import shutil
import struct

import flatbuffers
import numpy as np
import pytest
import vgfpy
from support import arm_sdk
from support.cases import sample
from support.interfaces import with_callers_types
from support.model_files import MIXED, assert_gives_expected, content_of, flatbuffer_table

import tosaspv
from tosaspv import FormatError, Graph, ops
from tosaspv.ir.interface import Binding
from tosaspv.ops.opaque import custom
from tosaspv.ops.reference import evaluate
from tosaspv.serializer import serialize
from tosaspv.serializer.constant_bits import raw_bytes
from tosaspv.serializer.declarations import GraphConstant
from tosaspv.serializer.vgf.reading import Model
from tosaspv.serializer.vgf.shaders import Shader, ShaderPort, View

TENSOR, R32_SINT = 1000460000, 99
K = np.arange(17, dtype=np.int32)


def small_graph():
    x, scalar = ops.input("x", [17], "i8"), ops.input("scalar", [], "f32")
    y = ops.add(ops.cast(ops.bitwise_xor(x, K.astype(np.int8)), "i32"), K)
    return Graph([x, scalar], {"y": y, "again": y, "negated": ops.negate(scalar), "x": x})


def from_mlir(folder, text, *options):
    (folder / "model.mlir").write_text(text)
    return arm_sdk.convert(folder / "model.mlir", folder / "model.vgf", *options)


def constant_ids(vgf):
    """As each segment's module and the file's table number them."""
    segments = arm_sdk.dump(vgf)["model_sequence"]["segments"]
    modules = Model(str(vgf), memoryview(vgf.read_bytes())).modules
    indices = [
        [each["constant_table_index"] for each in one["constant_bindings"]] for one in segments
    ]
    return [sorted(module.graph_constants) for module in modules], list(filter(None, indices))


def test_arms_decoder_reads_our_file_as_format_0_4(tmp_path):
    graph = small_graph()
    tosaspv.save(graph, tmp_path / "a.vgf", fold=False)
    dump = arm_sdk.dump(tmp_path / "a.vgf")
    assert (dump["header"]["major"], dump["header"]["minor"]) == (0, 4)
    assert [slot["name"] for slot in dump["model_sequence"]["outputs"]] == list(graph.outputs)


@pytest.mark.parametrize(("given", "is_noted"), [((1, 0), False), ((12, 5), True)])
def test_a_constants_id_is_its_index(tmp_path, caplog, given, is_noted):
    x = ops.input("x", [17], "i32")
    first, second = (GraphConstant(x.type, *pair) for pair in zip((K, 3 * K), given, strict=True))
    tosaspv.save(Graph([x], ops.mul(ops.sub(x, first), second)), tmp_path / "a.spv")
    tosaspv.save(tosaspv.load(tmp_path / "a.spv"), tmp_path / "a.vgf")
    assert constant_ids(tmp_path / "a.vgf") == ([[0, 1]], [[0, 1]])
    assert ("{5: 0, 12: 1}" in caplog.text) == is_noted
    assert evaluate(tosaspv.load(tmp_path / "a.vgf"), [K + 1])[0].tolist() == (3 * K).tolist()


def test_ids_run_on_across_segments(tmp_path):
    x = ops.input("x", [17], "i32")
    view = View(TENSOR, R32_SINT, (17,))
    ports = [(ShaderPort(Binding(0, number), view),) for number in (0, 1)]
    shader = Shader("between", "main", None, b"", (1, 1, 1), *ports, (x.type,))
    shaded = custom.build([ops.add(x, K)], {"body": shader}).output
    tosaspv.save(Graph([x], ops.sub(shaded, 2 * K)), tmp_path / "a.vgf")
    assert constant_ids(tmp_path / "a.vgf") == ([[0], [1]], [[0], [1]])


def pruned(shape, dtype, seed=0):
    rng = np.random.default_rng(seed)
    kept = rng.permuted(np.tile([0, 0, 1, 1], (np.prod(shape) // 4, 1)), axis=1).reshape(shape)
    return (kept * rng.integers(1, 9, shape)).astype(dtype)


def sparse_axes_in(vgf):
    constants = arm_sdk.dump(vgf)["constants"]
    return sorted(each.get("sparsity_dimension", -1) for each in constants)


def test_sparse_weights_are_marked_as_by_arms_converter(tmp_path):
    almost = pruned((4, 3, 3, 8), "f4")
    almost[-1, -1, -1, :3] = 1
    weights = [pruned((4, 3, 3, 8), "f4"), pruned((4, 1, 1, 8), "f4"), almost]
    x = "tensor<1x3x3x8xf32>"
    lines = ['%z = "tosa.const"() {values = dense<0.0> : tensor<1xf32>} : () -> tensor<1xf32>']
    results = [f"tensor<1x{4 - w.shape[1]}x{4 - w.shape[1]}x4xf32>" for w in weights]
    for at, (weight, result) in enumerate(zip(weights, results, strict=True)):
        type = f"tensor<{'x'.join(map(str, weight.shape))}xf32>"
        lines.append(f"""%w{at} = "tosa.const"() {{values = dense<{weight.tolist()}> : {type}}}
            : () -> {type}
          %y{at} = tosa.conv2d %x, %w{at}, %z, %z, %z {{acc_type = f32, dilation = array<i64: 1, 1>,
            pad = array<i64: 0, 0, 0, 0>, stride = array<i64: 1, 1>}}
            : ({x}, {type}, tensor<1xf32>, tensor<1xf32>, tensor<1xf32>) -> {result}""")
    body, types = "\n".join(lines), ", ".join(results)
    text = f"func.func @main(%x: {x}) -> ({types}) {{ {body} return %y0, %y1, %y2 : {types} }}"
    arms = from_mlir(tmp_path, text)
    tosaspv.save(tosaspv.load(tmp_path / "model.mlir"), tmp_path / "ours.vgf")
    assert sparse_axes_in(tmp_path / "ours.vgf") == sparse_axes_in(arms) == [-1, -1, 3]


def test_a_weight_stays_sparse_when_a_negative_scale_is_folded_into_it(tmp_path):
    x = ops.input("x", [1, 3, 3, 8], "f32")
    y = ops.mul(ops.conv2d(x, pruned((4, 3, 3, 8), "f4"), np.zeros(4, "f4")), -2.0)
    saved = tosaspv.save(Graph([x], ops.add(y, 1.0)), tmp_path / "a.vgf")
    assert len(saved.graph.nodes) == 1
    assert sparse_axes_in(tmp_path / "a.vgf") == [3]


def test_it_loads_as_the_module_does(tmp_path):
    unused = ops.input("unused", [2], "i4")
    graph = Graph([unused], {"k": ops.const(K % 7, "i4")}, "named")
    for each in (graph, small_graph()):
        tosaspv.save(each, tmp_path / "a.vgf", fold=False)
        assert serialize(tosaspv.load(tmp_path / "a.vgf")).code == serialize(each).code


def test_arms_scenario_runner_runs_it(tmp_path):
    graph, inputs = small_graph(), [np.arange(-8, 9, dtype=np.int8), np.float32([2.5])]
    saved = tosaspv.save(graph, tmp_path / "my model.vgf", scenario=True)
    for position, data in enumerate(inputs):
        np.save(tmp_path / f"input_{position}.npy", data)
    arm_sdk.run_scenario(saved.files[1])
    for position, expected in enumerate(evaluate(graph, [inputs[0], inputs[1].reshape(())])):
        assert np.load(tmp_path / f"output_{position}.npy").tobytes() == expected.tobytes()


def test_unsigned_tensors_are_unsigned_to_the_scenario_runner(tmp_path):
    x = ops.input("x", [3], "i8")
    graph = with_callers_types(Graph([x], {"y": ops.bitwise_not(x)}), x="u1", y="u1")
    vgf, scenario = tosaspv.save(graph, tmp_path / "a.vgf", scenario=True).files
    assert tosaspv.load(vgf).interface == graph.interface
    np.save(tmp_path / "input_0.npy", np.uint8([0, 100, 200]))
    arm_sdk.run_scenario(scenario)
    assert np.load(tmp_path / "output_0.npy").tolist() == [255, 155, 55]


def test_the_scenario_runner_takes_a_replicated_constant(tmp_path):
    data = np.arange(3 * 2**13, dtype=np.int32).reshape(3, -1)
    x = ops.input("x", data.shape, "i32")
    graph = Graph([x], ops.add(x, np.full_like(data, -7)))
    saved = tosaspv.save(graph, tmp_path / "a.vgf", fold=False, scenario=True)
    assert arm_sdk.dump(saved.files[0])["constants"] == []
    np.save(tmp_path / "input_0.npy", data)
    arm_sdk.run_scenario(saved.files[1])
    assert np.array_equal(np.load(tmp_path / "output_0.npy"), data - 7)


def test_arms_converter_encodes_each_operator_as_we_do(tmp_path):
    """It folds constants and loses rank 0 and int4, so such cases differ in form."""
    compared = set()
    for case in sample("positive"):
        source = tosaspv.load(case.folder / case.graph_file)
        values = [*source.inputs, *source.constants, *source.outputs.values()]
        is_new = not compared.issuperset(node.op.name for node in source.nodes)
        if not (is_new and source.inputs) or any(not v.rank or v.dtype.bits == 4 for v in values):
            continue
        arms = tosaspv.load(arm_sdk.convert(case.folder / case.graph_file, tmp_path / "a.vgf"))
        if [node.op for node in arms.nodes] == [node.op for node in source.nodes]:
            assert content_of(arms) == content_of(source), case.folder.name
            compared |= {node.op.name for node in arms.nodes}
    assert len(compared) >= 55


@pytest.mark.parametrize("options", [[], ["--emit-debug-info", "--disable-replicated-composites"]])
def test_arms_rank_0_repeated_and_passed_through_tensors(tmp_path, options):
    text = """func.func @main(%a: tensor<3xf32>, %s: tensor<f32>)
        -> (tensor<i32>, tensor<f32>, tensor<f32>, tensor<3xf32>) {
      %0 = tosa.argmax %a {axis = 0 : i32} : (tensor<3xf32>) -> tensor<i32>
      %k = "tosa.const"() {values = dense<2.0> : tensor<f32>} : () -> tensor<f32>
      %1 = tosa.sub %s, %k : (tensor<f32>, tensor<f32>) -> tensor<f32>
      return %0, %1, %1, %a : tensor<i32>, tensor<f32>, tensor<f32>, tensor<3xf32>
    }"""
    graph = tosaspv.load(from_mlir(tmp_path, text, *options))
    assert [value.shape for value in graph.inputs] == [(3,), ()]
    results = evaluate(graph, [np.float32([1, 5, 2]), np.array(7, np.float32)])
    assert [result.tolist() for result in results] == [1, 5.0, 5.0, [1, 5, 2]]


def test_arms_unknown_batch(tmp_path):
    text = """func.func @main(%a: tensor<?x5xf32>) -> tensor<?x5xf32> {
      %0 = tosa.abs %a : (tensor<?x5xf32>) -> tensor<?x5xf32>
      return %0 : tensor<?x5xf32>
    }"""
    vgf = from_mlir(tmp_path, text)
    assert tosaspv.load(vgf).outputs["output_0"].shape == (1, 5)
    assert tosaspv.load(vgf, {0: (4, 5)}).outputs["output_0"].shape == (4, 5)


def write_segments(path, order=(0, 1)):
    """y = (x + K) - x - 2 * K, as two segments that both number their constant 0."""
    a, b = ops.input("a", [17], "i32"), ops.input("b", [17], "i32")
    modules = [Graph([a], ops.add(a, K)), Graph([a, b], ops.sub(ops.sub(a, b), 2 * K))]
    encoder, kind = vgfpy.CreateEncoder(0), (TENSOR, R32_SINT, [17], [])
    x, y = encoder.AddInputResource(*kind), encoder.AddOutputResource(*kind)
    between = encoder.AddIntermediateResource(*kind)
    for index in order:
        module = serialize(modules[index])
        words = np.frombuffer(module.code, "<u4").tolist()
        code = encoder.AddModule(vgfpy.ModuleType.Graph, f"module_{index}", "main", words)
        resources = [between, x, y] if index else [x, between]
        slots = [encoder.AddBindingSlot(*each) for each in enumerate(resources)]
        resource = encoder.AddConstantResource(R32_SINT, [17], [])
        constant = encoder.AddConstant(resource, raw_bytes(module.constants[0]))
        bindings = [vgfpy.GraphConstantBindingRef(0, constant)]
        sets = [encoder.AddDescriptorSetInfo(slots)]
        encoder.AddSegmentInfo(code, f"part_{index}", sets, slots[:-1], slots[-1:], bindings)
    ends = encoder.AddBindingSlot(0, x), encoder.AddBindingSlot(1, y)
    encoder.AddModelSequenceInputsOutputs([ends[0]], ["x"], [ends[1]], ["y"])
    encoder.Finish()
    with path.open("wb") as file:
        encoder.WriteTo(file)
    return path


def test_segments_are_stitched_into_one_graph(tmp_path):
    graph = tosaspv.load(write_segments(tmp_path / "a.vgf"))
    assert (graph.inputs[0].name, list(graph.outputs)) == ("x", ["y"])
    assert evaluate(graph, [K * K])[0].tolist() == (-K).tolist()
    assert tosaspv.validate(tmp_path / "a.vgf").ok


def test_a_segment_that_reads_what_is_not_yet_written_is_refused(tmp_path):
    with pytest.raises(FormatError, match=r"nothing writes .* input 0 of segment 'part_1'"):
        tosaspv.load(write_segments(tmp_path / "a.vgf", order=(1, 0)))


def test_the_constants_section_of_older_files(tmp_path):
    """It was a flatbuffer, and the magic number was another."""
    x = ops.input("x", [17], "i32")
    tosaspv.save(Graph([x], ops.add(x, K)), tmp_path / "a.vgf")
    data = (tmp_path / "a.vgf").read_bytes()
    builder = flatbuffers.Builder()
    constant = flatbuffer_table(builder, {0: 0, 2: K.view(np.uint8)})
    builder.Finish(flatbuffer_table(builder, {0: [constant]}))
    start = data.index(b"CONST00")
    old = bytearray(data[:start] + builder.Output())
    struct.pack_into("<I", old, 0, vgfpy.HEADER_MAGIC_VALUE_OLD)
    struct.pack_into("<Q", old, vgfpy.HEADER_CONSTANT_SECTION_SIZE_OFFSET, len(old) - start)
    (tmp_path / "old.vgf").write_bytes(old)
    assert len(arm_sdk.dump(tmp_path / "old.vgf")["constants"]) == 1
    assert evaluate(tosaspv.load(tmp_path / "old.vgf"), [K])[0].tolist() == (2 * K).tolist()


def test_a_file_cut_anywhere_is_refused(tmp_path):
    data = arm_sdk.convert(MIXED, tmp_path / "a.vgf").read_bytes()
    for length in range(1, len(data), 37):
        (tmp_path / "cut.vgf").write_bytes(data[:length])
        with pytest.raises(FormatError):
            tosaspv.load(tmp_path / "cut.vgf")


def test_a_changed_weight_in_our_file_is_noticed(tmp_path):
    tosaspv.save(small_graph(), tmp_path / "a.vgf")
    data = (tmp_path / "a.vgf").read_bytes()
    (tmp_path / "a.vgf").write_bytes(data.replace(K.tobytes(), (K + 1).tobytes()))
    with pytest.raises(FormatError, match="constant 1 has other values"):
        tosaspv.load(tmp_path / "a.vgf")


@pytest.mark.parametrize("name", ["kws_f32", "resnet8_int8"])
def test_networks_from_arms_converter(shared, name):
    case = shared / "models" / name
    assert_gives_expected(tosaspv.load(case / "model.vgf"), case)


def test_a_network_in_arms_scenario_runner(shared, tmp_path):
    case = shared / "models/ad_int8"
    saved = tosaspv.save(tosaspv.load(case / "model.tosa"), tmp_path / "a.vgf", scenario=True)
    shutil.copy(case / "input_0.npy", tmp_path)
    arm_sdk.run_scenario(saved.files[1])
    assert np.array_equal(np.load(tmp_path / "output_0.npy"), np.load(case / "expected_0.npy"))
