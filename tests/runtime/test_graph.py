"""The graph backend, on Arm's emulation layers."""

import dataclasses
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest
from support.commands import succeeding

import tosaspv
from tosaspv import DeviceError, DType, Graph, Session, Target, ToolError, ops
from tosaspv.cli import options
from tosaspv.runtime.backends import device_target
from tosaspv.runtime.vulkan import graph_devices, graph_queries, instance
from tosaspv.runtime.vulkan.arm_tensors import LINEAR, OPTIMAL
from tosaspv.runtime.vulkan.devices import choose_device
from tosaspv.runtime.vulkan.graph_queries import target_from

RANDOM = np.random.default_rng(5)
IMAGE = RANDOM.integers(-128, 128, (1, 6, 6, 3), np.int8)
WEIGHTS = RANDOM.integers(-127, 128, (8, 3, 3, 3), np.int8)


def network(rounding="SINGLE_ROUND"):
    image = ops.input("image", IMAGE.shape, "i8")
    sums = ops.conv2d(image, ops.const(WEIGHTS), pad=(1, 1, 1, 1))
    scaled = ops.rescale(
        sums, np.int32([1 << 30]), np.int8([39]), rounding_mode=rounding, out_type="i8"
    )
    return Graph(
        [image], {"scaled": scaled, "best": ops.argmax(scaled, axis=3)}, name="réseau\udc80"
    )


def assert_agrees_with_numpy(session, graph):
    reference = Session(graph, "numpy")
    for image in (IMAGE, ~IMAGE):
        np.testing.assert_equal(session.run(image), reference.run(image))


@pytest.fixture
def native(monkeypatch):
    """Makes the emulated device pass for one with its own extension, and with these limits."""

    def pretend(**limits):
        support = graph_devices.emulated_support(None)
        support = dataclasses.replace(support, is_emulated=False, **limits)
        monkeypatch.setattr(graph_devices, "native_support", lambda wanted: support)

    return pretend


@pytest.mark.parametrize(
    "mask", [{}, {"shares_memory": False, "trusts_coherence": False}], ids=["unified", "staged"]
)
def test_a_network_with_graph_constants(mask):
    with Session(network(), "graph", device=choose_device(emulated=True).masked(**mask)) as session:
        assert "emulation" in session.reason
        assert_agrees_with_numpy(session, network())


@pytest.mark.parametrize("dtype", ["bool", "i8", "i16", "i32", "f16", "f32"])
def test_each_format_of_tensor(dtype):
    x = ops.input("x", (2, 3), dtype)
    values = np.array([[0, -1, 2], [3, 0, -5]]).astype(x.dtype.numpy)
    with Session(Graph([x], {"y": ops.transpose(x, perms=(1, 0))}), "graph") as session:
        np.testing.assert_array_equal(session.run(values)["y"], values.T, strict=True)


def test_auto_does_not_choose_emulation():
    for device in (None, choose_device(emulated=True)):
        with Session(network(), device=device) as session:
            assert session.backend == "compute"
            assert session.reason == "the device has no VK_ARM_data_graph of its own"


def test_auto_chooses_a_device_that_natively_supports_the_graph(native):
    native(target=Target("PRO-INT", ""))
    with Session(network()) as session:
        assert (session.backend, "its own" in session.reason) == ("graph", True)
        assert_agrees_with_numpy(session, network())


@pytest.mark.parametrize(
    ("limits", "lack"),
    [
        ({"target": Target("PRO-FP")}, "CONV2D.*PRO-INT"),
        ({"target": Target(max_rank=3)}, "CONV2D.*rank must be at most 3"),
        ({"max_dimension": 7}, r"'scaled' is i8\[1, 6, 6, 8\], which is larger"),
        ({"max_elements": 215}, r"'scaled' is i8.*, which is larger"),
        ({"max_bindings": 2}, "it has 3 inputs and outputs; the device binds 2"),
        ({"missing_features": {DType.INT8: "shaderInt8"}}, "CONV2D on i8 needs shaderInt8"),
    ],
)
def test_what_exceeds_the_device_is_named_before_any_pipeline(native, monkeypatch, limits, lack):
    native(**limits)
    monkeypatch.setattr("tosaspv.runtime.vulkan.graph.GraphExecutor", None)
    with pytest.raises(DeviceError, match=lack) as refusal:
        Session(network("DOUBLE_ROUND"), "graph")
    with Session(network("DOUBLE_ROUND")) as session:
        assert (session.backend, session.reason) == ("compute", str(refusal.value))


def driver_with(monkeypatch, profiles, extensions):
    """A native driver that gives these names, each with its quality flags."""
    names = graph_queries._TosaNames(profiles, extensions, "8K")
    monkeypatch.setattr(graph_queries, "_tosa_of", lambda device, family: names)
    return choose_device(emulated=True)


FAST, EXACT = 1, 2


@pytest.mark.parametrize(
    ("integers", "floats", "backend", "reason"),
    [
        (FAST | EXACT, 0, "graph", "its own VK_ARM_data_graph"),
        (EXACT, FAST | EXACT, "compute", "its driver's PRO-INT is not accelerated"),
        (FAST, FAST | EXACT, "compute", "its driver's PRO-INT is not conformant"),
        (0, 0, "compute", "its driver's PRO-INT is not accelerated or conformant"),
    ],
)
def test_auto_prefers_only_what_the_driver_vouches_for(
    monkeypatch, integers, floats, backend, reason
):
    device = driver_with(monkeypatch, {"PRO-INT": integers, "PRO-FP": floats}, {})
    with Session(network(), device=device) as session:
        assert session.backend == backend and reason in session.reason
    with Session(network(), "graph", device=device) as session:
        assert_agrees_with_numpy(session, network())


def test_auto_folds_away_an_extension_that_is_not_accelerated(monkeypatch):
    device = driver_with(monkeypatch, {"PRO-INT": FAST | EXACT}, {"EXT-DOUBLEROUND": EXACT})
    assert device_target(device) == Target("PRO-INT", "EXT-INT4, EXT-DOUBLEROUND")
    with Session(network("DOUBLE_ROUND"), device=device) as session:
        assert session.backend == "graph" and "DOUBLE_ROUND" not in str(session.graph)
        assert_agrees_with_numpy(session, network("DOUBLE_ROUND"))


def test_compiling_for_the_device_legalizes_what_it_lacks(native, monkeypatch, tmp_path):
    native(target=Target("PRO-INT", ()))
    monkeypatch.setattr(options, "_device_target", device_target)  # The command remembers it.
    source, module = tmp_path / "source.spv", tmp_path / "module.spv"
    tosaspv.save(network("DOUBLE_ROUND"), source)
    succeeding("compile", str(source), "-o", str(module), "--target", "device")
    compiled = tosaspv.load(module)
    assert "DOUBLE_ROUND" not in str(compiled)
    assert_agrees_with_numpy(Session(compiled, "numpy"), network("DOUBLE_ROUND"))


def test_names_that_a_driver_might_give():
    target = target_from(["PRO-INT"], ["ext_int16", "EXT-VARIABLE", "bf16"], "8K", 4)
    assert target == Target("PRO-INT", "EXT-INT16, EXT-INT4, EXT-BF16", "8K", 4)
    assert target_from(["a later profile"], [], "8K", 4).profiles == ("PRO-INT",)


def test_a_constant_beyond_the_devices_tensors_is_named(native):
    native(max_dimension=19)
    index = ops.input("index", (1, 2), "i32")
    graph = Graph([index], ops.gather(np.arange(20, dtype=np.int32).reshape(1, 20, 1), index))
    with pytest.raises(DeviceError, match=r"a constant is i32\[1, 20, 1\], which is larger"):
        Session(graph, "graph")


def test_a_target_with_no_profile_of_the_devices_names_the_operator(native):
    native(target=Target("PRO-FP"))
    with pytest.raises(DeviceError, match=r"CONV2D.*PRO-INT"):
        Session(network(), "graph", target=Target("PRO-INT"))


def test_auto_turns_to_compute_if_the_driver_refuses_the_module(native, monkeypatch):
    def refuse(*arguments):
        raise DeviceError("cannot compile the graph")

    native()
    monkeypatch.setattr("tosaspv.runtime.vulkan.graph._create_pipeline", refuse)
    with Session(network()) as session:
        assert (session.backend, session.reason) == ("compute", "cannot compile the graph")
        assert_agrees_with_numpy(session, network())


def test_a_device_without_replicated_composites_gets_the_constant_in_full(monkeypatch):
    offered = graph_queries._offered_features(choose_device(emulated=True))
    offered.remove("shaderReplicatedComposites")
    monkeypatch.setattr(graph_queries, "_offered_features", lambda device: offered)
    x = ops.input("x", (200, 100), "i32")
    graph = Graph([x], {"y": ops.add(x, np.full(x.shape, 7, np.int32))})
    device = choose_device(emulated=True).masked(driver="opened anew, without the feature")
    with Session(graph, "graph", fold=False, device=device) as session:
        assert (session.run(np.ones(x.shape, np.int32))["y"] == 8).all()


GRAPHS, COPIES = graph_queries._IN_GRAPHS, graph_queries._IN_COPIES


@pytest.mark.parametrize(
    ("linear", "optimal", "staged_tiling"),
    [(GRAPHS, GRAPHS, None), (GRAPHS | COPIES, GRAPHS, LINEAR), (COPIES, GRAPHS | COPIES, OPTIMAL)],
)
def test_tensors_are_laid_out_as_their_format_allows(monkeypatch, linear, optimal, staged_tiling):
    uses = {LINEAR: linear, OPTIMAL: optimal}
    monkeypatch.setattr(graph_queries, "_uses_by_tiling", lambda device, format: uses)
    device = choose_device(emulated=True).masked(shares_memory=False)
    assert graph_devices.support_of(device).formats[DType.INT8].staged_tiling == staged_tiling
    with Session(network(), "graph", device=device) as session:
        assert_agrees_with_numpy(session, network())


def hide_formats(monkeypatch, part_of_name):
    usual = graph_queries._uses_by_tiling

    def uses(device, format):
        return {LINEAR: 0, OPTIMAL: 0} if part_of_name in format.name else usual(device, format)

    monkeypatch.setattr(graph_queries, "_uses_by_tiling", uses)


def test_a_device_with_only_signed_formats(monkeypatch, validation_messages):
    hide_formats(monkeypatch, "UINT")
    with Session(network(), "graph") as session:
        assert_agrees_with_numpy(session, network())
    # A layer from before Vulkan 1.4.351 does not know that SINT fits integers with no sign.
    validation_messages[:] = [text for text in validation_messages if "_SINT" not in text]


def test_a_type_with_no_format_is_named(monkeypatch):
    hide_formats(monkeypatch, "R32")
    with pytest.raises(DeviceError, match=r"'best' .* no tensors of i32"):
        Session(network(), "graph")


def test_missing_layers_are_named_with_their_install_command(monkeypatch):
    monkeypatch.setattr(instance, "emulation_folder", lambda: None)
    monkeypatch.setattr(instance, "_instances", {})
    with pytest.raises(ToolError, match="pip install ai-ml-emulation-layer-for-vulkan"):
        instance.instance(emulated=True)


@pytest.mark.parametrize("name", ["ad_int8", "kws_f32"])
def test_trained_networks(shared, name):
    case = shared / "models" / name
    with Session(tosaspv.load(case / "model.tosa"), "graph") as session:
        [result] = session.run(np.load(case / "input_0.npy")).values()
    expected = np.load(case / "expected_0.npy")
    tolerance = 1e-4 * np.abs(expected).max() if expected.dtype.kind == "f" else 0
    np.testing.assert_allclose(result, expected, rtol=0, atol=tolerance)


def test_a_process_ends_cleanly_with_a_session_open_and_at_work():
    script = """
import threading, numpy as np
from tosaspv import Graph, Session, ops

x = ops.input("x", (64, 64), "i32")
session = Session(Graph([x], ops.abs(x)), "graph")
has_run = threading.Event()

def work():
    while True:
        session.run(np.ones(x.shape, np.int32))
        has_run.set()

threading.Thread(target=work, daemon=True).start()
has_run.wait(60)
print(has_run.is_set())
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "True\n"


def test_ctrl_c_does_not_wait_for_the_driver_to_compile(monkeypatch):
    may_finish, finished = threading.Event(), threading.Event()

    def compile_slowly(*arguments):
        may_finish.wait(0.1)  # For the caller to start waiting.
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        may_finish.wait(60)
        finished.set()

    monkeypatch.setattr("tosaspv.runtime.vulkan.graph.GraphExecutor", compile_slowly)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            Session(network(), "graph")
        assert not finished.is_set()
    finally:
        signal.signal(signal.SIGINT, previous)
        may_finish.set()


def test_an_fft_that_would_crash_the_layers_is_refused():
    x = ops.input("x", (1, 4, 4), "f32")
    real, imaginary = ops.rfft2d(x)
    with pytest.raises(DeviceError, match="both results of RFFT2D"):
        Session(Graph([x], ops.sub(real, imaginary)), "graph")
