"""The runtimes that users would pick instead: where each is installed, and which cases it runs."""

import sys
from importlib import metadata
from typing import NamedTuple

import mlir_text
from processes import driver_environment, run
from turns import Side

import tosaspv


class Peer(NamedTuple):
    title: str
    file: str
    """What it reads of a case."""
    packages: tuple[str, ...]
    """The first gives its version."""
    is_apart: bool = False
    """The packages are not the project's, and go into a folder of their own."""


ON_VULKAN = {
    "litert_gpu": Peer("LiteRT GPU", "model.tflite", ("ai-edge-litert",)),
    "onnx_webgpu": Peer("ONNX Runtime WebGPU", "model.onnx", ("onnxruntime-ep-webgpu",), True),
    "iree": Peer("IREE", "model.vmfb", ("iree-base-compiler", "iree-base-runtime"), True),
    "ncnn": Peer("ncnn", "ncnn.param", ("ncnn",), True),
}
ON_CPU = {
    "litert_cpu": Peer("LiteRT CPU", "model.tflite", ("ai-edge-litert",)),
    "onnx_cpu": Peer("ONNX Runtime CPU", "model.onnx", ("onnxruntime",)),
}
PEERS = ON_VULKAN | ON_CPU

_IREE_LAVAPIPE = """#hal.device.target<"vulkan", [#hal.executable.target<"vulkan-spirv",
"vulkan-spirv-fb", {iree_codegen.target_info = #iree_gpu.target<arch = "",
features = "spirv:v1.6,cap:Shader", wgp = <compute = fp32|int64|int32, storage = b64|b32,
subgroup = shuffle|arithmetic, subgroup_size_choices = [8], max_workgroup_sizes = [128, 128, 64],
max_thread_count_per_workgroup = 128, max_workgroup_memory_bytes = 16384,
max_workgroup_counts = [65535, 65535, 65535]>>}>]>"""
"""IREE knows no CPU driver by name, so this describes one with subgroups of 8."""


def installed(folder, *packages):
    """`folder`, with these packages and none that they depend on: numpy is the project's."""
    if not folder.exists():
        run(sys.executable, "-m", "pip", "install", "--no-deps", "--target", folder, *packages)
    return folder


def arms_newest(out):
    return installed(out / "peers/arm-newest", "--pre", "ai-ml-emulation-layer-for-vulkan")


def versions(out):
    def version(name, peer):
        path = [str(_folder(name, out))] if peer.is_apart else sys.path
        return next(iter(metadata.distributions(name=peer.packages[0], path=path))).version

    return {peer.title: version(name, peer) for name, peer in PEERS.items()}


def sides(case, out, processes):
    """The peers that have a model of the case."""
    models = {name: _model(name, case, out) for name in PEERS}
    environment = driver_environment(out / "shaders")
    return {
        name: Side(
            name,
            model.parent,
            environment | ({"PYTHONPATH": str(_folder(name, out))} if PEERS[name].is_apart else {}),
            processes,
            may_fail=True,
        )
        for name, model in models.items()
        if model.exists()
    }


def _folder(name, out):
    return installed(out / "peers" / name, *PEERS[name].packages)


def _model(name, case, out):
    """IREE's is compiled on demand, into a case of its own, since `case` may not be ours."""
    if name != "iree":
        return case / PEERS[name].file
    model = out / "iree" / case.name / PEERS[name].file
    if not model.exists():
        model.parent.mkdir(parents=True, exist_ok=True)
        for path in case.glob("*.npy"):
            (model.parent / path.name).write_bytes(path.read_bytes())
        text = model.with_suffix(".mlir")
        text.write_text(mlir_text.of_graph(tosaspv.fold(tosaspv.load(case / "model.tosa"))))
        compiler = _folder(name, out) / "iree/compiler/_mlir_libs/iree-compile"
        target = f"--iree-hal-target-device={_IREE_LAVAPIPE}"
        run(compiler, text, target, "--iree-global-opt-use-im2col-for-convs", "-o", model)
        text.unlink()
    return model
