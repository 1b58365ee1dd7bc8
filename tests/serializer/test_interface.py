import numpy as np
import pytest
from support import arm_sdk
from support.assembly import GIVE_Y, TAKE_X, module

import tosaspv
from tosaspv import Graph, InputError, ops
from tosaspv.cli import main
from tosaspv.ir import Interface, InterfaceTensor, Quantization
from tosaspv.ir.interface import Binding
from tosaspv.serializer import deserialize, serialize

K = np.arange(1, 7, dtype=np.int32).reshape(2, 3)


def described_graph():
    a, b = ops.input("a", [3], "i8"), ops.input("b", [3], "i8")
    ids, real = ops.input("ids", [2], "i32"), ops.input("real", [2], "f32")
    outputs = {"mixed": ops.bitwise_xor(a, ops.bitwise_not(b)), "count": ops.abs(ids)}
    interface = Interface(
        (
            InterfaceTensor("a", np.dtype("u1"), Quantization(0.1, 128), Binding(2, 0), ("é:0",)),
            InterfaceTensor("b", binding=Binding(1, 0), has_unsigned_format=True),
            InterfaceTensor("ids", np.dtype("u8"), binding=Binding(0, 7)),
            InterfaceTensor("real", np.dtype("f8"), binding=Binding(0, 1)),
        ),
        (
            InterfaceTensor("mixed", None, Quantization(1e-9, -3), Binding(2, 5)),
            InterfaceTensor("count", np.dtype("i8"), binding=Binding(0, 0)),
            InterfaceTensor("size", binding=Binding(0, 2), caller_shape=(1, 2, 1)),
        ),
    )
    return Graph([a, b, ids, real], outputs | {"size": ops.abs(real)}, interface=interface)


def rebound(graph, *bindings):
    pairs = zip(graph.interface.tensors, bindings, strict=True)
    records = (record._replace(binding=binding) for record, binding in pairs)
    return graph.with_interface(graph.interface.with_tensors(records))


@pytest.mark.parametrize("name", ["a.spv", "a.vgf"])
def test_the_whole_interface_survives(tmp_path, name):
    graph = described_graph()
    tosaspv.save(graph, tmp_path / name)
    assert tosaspv.load(tmp_path / name).interface == graph.interface


def test_arms_runner_finds_each_tensor_at_its_binding(tmp_path):
    _, scenario = tosaspv.save(described_graph(), tmp_path / "a.vgf", scenario=True).files
    inputs = [np.uint8([1, 2, 200]), np.uint8([4, 4, 4]), np.uint32([5, 6]), np.float32([-1, 2])]
    for position, data in enumerate(inputs):
        np.save(tmp_path / f"input_{position}.npy", data)
    arm_sdk.run_scenario(scenario)
    results = [np.load(tmp_path / f"output_{position}.npy").tolist() for position in range(3)]
    assert results == [[-6, -7, 51], [5, 6], [1, 2]]


def test_tensors_without_a_binding_take_the_free_numbers():
    x = ops.input("x", [1], "i32")
    graph = rebound(Graph([x], [ops.abs(x), ops.clz(x)]), None, Binding(0, 0), None)
    assert graph.interface.bindings() == [(0, 1), (0, 0), (0, 2)]


@pytest.mark.parametrize(
    ("binding", "message"),
    [(Binding(1, 2), "both at set 1, binding 2"), (Binding(-1, 0), "from 0")],
)
def test_an_impossible_binding_is_refused(tmp_path, binding, message):
    x = ops.input("x", [1], "i32")
    with pytest.raises(InputError, match=message):
        tosaspv.save(rebound(Graph([x], ops.abs(x)), Binding(1, 2), binding), tmp_path / "a.spv")


def test_a_user_chooses_bindings(tmp_path, capsys):
    x = ops.input("x=1", [1], "i32")
    tosaspv.save(Graph([x], {"y": ops.abs(x), "x=1": x}), tmp_path / "a.spv")
    words = ["compile", str(tmp_path / "a.spv"), "-o", str(tmp_path / "b.vgf")]
    assert main([*words, "--bind", "y = 3:1", "--bind", "input_0=0:1"]) == 0
    assert tosaspv.load(tmp_path / "b.vgf").interface.bindings() == [(0, 1), (3, 1), (0, 0)]
    for name, message in {"x=1": "an input and an output", "z": "no input or output"}.items():
        assert main([*words, "--bind", f"{name}=1:1"]) == 1
        assert message in capsys.readouterr().err


def numbered_constants(folder, operation):
    declarations = "%a = OpGraphConstantARM %matrix 40\n%b = OpGraphConstantARM %matrix 0"
    body = f"{TAKE_X}%s = OpExtInst %matrix %tosa SUB %x %a\n{operation}{GIVE_Y}"
    (folder / "a.spv").write_bytes(module(declarations, body))
    np.savez(folder / "a.constants.npz", constant_40=K, constant_0=K + 1)
    return tosaspv.load(folder / "a.spv")


@pytest.mark.parametrize(("name", "greater"), [("b.spv", 40), ("b.vgf", 1)])
def test_graph_constants_stay_so_however_small(tmp_path, caplog, name, greater):
    graph = numbered_constants(tmp_path, "%y = OpExtInst %matrix %tosa BITWISE_XOR %s %b")
    tosaspv.save(graph, tmp_path / name)
    constants = serialize(tosaspv.load(tmp_path / name)).constants
    assert {id: data.tolist() for id, data in constants.items()} == {
        greater: K.tolist(),
        0: (K + 1).tolist(),
    }
    assert bool(caplog.text) == (greater != 40)


def test_an_id_that_folding_removes_is_noted_and_not_used_again(tmp_path, caplog):
    operation = (
        "%c = OpExtInst %matrix %tosa CLZ %b\n%y = OpExtInst %matrix %tosa BITWISE_XOR %s %c"
    )
    graph = numbered_constants(tmp_path, operation)
    y = ops.concat([graph.outputs["output_0"], ops.const(np.arange(18).reshape(6, 3), "i32")], 0)
    tosaspv.save(graph.with_outputs([y]), tmp_path / "b.spv")
    assert sorted(np.load(tmp_path / "b.constants.npz")) == ["constant_1", "constant_40"]
    assert "ids [0] are gone, and [1] are new" in caplog.text


def test_a_frozen_specialization_constant_is_noted():
    body = TAKE_X + "%y = OpExtInst %matrix %tosa REVERSE %axis %x" + GIVE_Y
    code = module("%axis = OpSpecConstant %i32 1", body, decorations="OpDecorate %axis SpecId 7")
    [graph] = deserialize(code)
    assert graph.origin.notes == ("specialization constant 7 is frozen at its default, 1",)


def test_arms_unsigned_format_takes_either_sign_and_is_kept(tmp_path):
    (tmp_path / "a.mlir").write_text("""func.func @main(%x: tensor<2xi8>) -> tensor<2xi16> {
      %m = "tosa.const"() {values = dense<1073741824> : tensor<1xi32>} : () -> tensor<1xi32>
      %s = "tosa.const"() {values = dense<30> : tensor<1xi8>} : () -> tensor<1xi8>
      %a = "tosa.const"() {values = dense<0> : tensor<1xi8>} : () -> tensor<1xi8>
      %b = "tosa.const"() {values = dense<0> : tensor<1xi16>} : () -> tensor<1xi16>
      %y = tosa.rescale %x, %m, %s, %a, %b {rounding_mode = SINGLE_ROUND, per_channel = false,
        scale32 = true, input_unsigned = true, output_unsigned = false}
        : (tensor<2xi8>, tensor<1xi32>, tensor<1xi8>, tensor<1xi8>, tensor<1xi16>) -> tensor<2xi16>
      return %y : tensor<2xi16>
    }""")
    graph = tosaspv.load(arm_sdk.convert(tmp_path / "a.mlir", tmp_path / "a.vgf"))
    for data in (np.uint8([200, 1]), np.int8([-56, 1])):
        assert tosaspv.Session(graph, "numpy").run(data)["output_0"].tolist() == [200, 1]
    tosaspv.save(graph, tmp_path / "b.vgf")
    assert arm_sdk.dump(tmp_path / "b.vgf")["resources"][0]["vk_format"] == "VK_FORMAT_R8_UINT"


def test_debug_names_are_read_from_arms_and_written_on_request(tmp_path):
    (tmp_path / "a.mlir").write_text("""func.func @main(%x: tensor<3xi32>) -> tensor<3xi32> {
      %y = tosa.abs %x : (tensor<3xi32>) -> tensor<3xi32> loc("stem")
      %z = tosa.clz %y : (tensor<3xi32>) -> tensor<3xi32> loc("head")
      return %z : tensor<3xi32>
    }""")
    graph = tosaspv.load(
        arm_sdk.convert(tmp_path / "a.mlir", tmp_path / "a.vgf", "--emit-debug-info")
    )
    assert [node.location.layer for node in graph.nodes] == ["stem", "head"]
    for wanted, layers in {False: ["", ""], True: ["stem", "head"]}.items():
        saved = tosaspv.save(graph, tmp_path / "b.vgf", scenario=True, debug_names=wanted)
        assert [node.location.layer for node in tosaspv.load(saved.files[0]).nodes] == layers
    np.save(tmp_path / "input_0.npy", np.int32([0, -1, 4]))
    arm_sdk.run_scenario(saved.files[1])
    assert np.load(tmp_path / "output_0.npy").tolist() == [32, 31, 29]
