"""One engine on one case, as a process that `turns.py` drives: ENGINE CASE CLOCK.

An engine is opened on a case and its inputs. It gives a function that makes one whole call, from
arrays in the host's memory to arrays there. Ours use released names only, so they run old commits.
"""

import os
import sys
import time
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
from processes import inputs_of, require_expected

_TURN_SECONDS = 0.04


def _tosaspv(case, inputs, **options):
    import tosaspv

    session = tosaspv.Session(tosaspv.load(case / "model.tosa"), **options)
    return lambda: session.run(inputs).values()


def _litert(case, inputs, on_gpu):
    from ai_edge_litert.compiled_model import CompiledModel
    from ai_edge_litert.hardware_accelerator import HardwareAccelerator
    from ai_edge_litert.options import Options

    options = Options(HardwareAccelerator.GPU if on_gpu else HardwareAccelerator.CPU)
    if on_gpu:
        options.gpu_options.enforce_f32 = True
    else:
        options.cpu_options.num_threads = os.cpu_count()
    model = CompiledModel.from_file(str(case / "model.tflite"), options=options)
    if on_gpu and not model.is_fully_accelerated():
        raise SystemExit("LiteRT left operators on the CPU")
    sources, results = model.create_input_buffers(0), model.create_output_buffers(0)
    sizes = [int(np.prod(buffer.get_tensor_details()["shape"])) for buffer in results]

    def call():
        for buffer, array in zip(sources, inputs, strict=True):
            buffer.write(array)
        model.run_by_index(0, sources, results)
        return [buffer.read(size, np.float32) for buffer, size in zip(results, sizes, strict=True)]

    return call


def _onnx_runtime(case, inputs, on_gpu):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    if on_gpu:
        import onnxruntime_ep_webgpu as webgpu

        os.environ["ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER"] = "1"
        onnxruntime.register_execution_provider_library("webgpu", webgpu.get_library_path())
        devices = [d for d in onnxruntime.get_ep_devices() if d.ep_name == webgpu.get_ep_name()]
        options.add_provider_for_devices(devices[:1], {})
    session = onnxruntime.InferenceSession(case / "model.onnx", options)
    session.disable_fallback()
    if on_gpu and session.get_providers()[0] != webgpu.get_ep_name():
        raise SystemExit("ONNX Runtime fell back to the CPU")
    feed = {each.name: array for each, array in zip(session.get_inputs(), inputs, strict=True)}
    return lambda: session.run(None, feed)


def _iree(case, inputs):
    from iree import runtime

    config = runtime.Config("vulkan")
    context, device = runtime.SystemContext(config=config), config.device
    context.add_vm_module(runtime.VmModule.mmap(context.instance, str(case / "model.vmfb")))
    main = context.modules.module["main"]

    def call():
        result = main(*inputs)
        # `to_host` cannot map lavapipe's device memory, so the copy is written out.
        source = result._buffer_view.get_buffer()
        host = device.allocator.allocate_buffer(
            int(runtime.MemoryType.HOST_LOCAL | runtime.MemoryType.DEVICE_VISIBLE),
            int(runtime.BufferUsage.TRANSFER_TARGET | runtime.BufferUsage.MAPPING_SCOPED),
            source.byte_length(),
        )
        done = device.create_semaphore(0)
        device.queue_copy(source, host, *(runtime.HalFence.create_at(done, n) for n in (0, 1)))
        runtime.HalFence.create_at(done, 1).wait()
        return [host.map().asarray(result.shape, result.dtype).copy()]

    return call


def _ncnn(case, inputs):
    import ncnn

    net = ncnn.Net()
    net.opt.use_vulkan_compute = True
    net.opt.use_fp16_packed = net.opt.use_fp16_storage = net.opt.use_fp16_arithmetic = False
    net.opt.use_bf16_storage = False
    net.load_param(str(case / "ncnn.param"))
    net.load_model(str(case / "ncnn.bin"))
    if not (ncnn.get_gpu_count() and net.opt.use_vulkan_compute):
        raise SystemExit("ncnn fell back to the CPU")
    image = np.ascontiguousarray(inputs[0][0].transpose(2, 0, 1))

    def call():
        with net.create_extractor() as extractor:
            extractor.input("image", ncnn.Mat(image).clone())
            return [np.array(extractor.extract("logits")[1])]

    return call


ENGINES = {
    "compute": partial(_tosaspv, backend="compute"),
    "mali": partial(_tosaspv, backend="compute", gpu="mali"),
    "numpy": partial(_tosaspv, backend="numpy"),
    "litert_gpu": partial(_litert, on_gpu=True),
    "litert_cpu": partial(_litert, on_gpu=False),
    "onnx_webgpu": partial(_onnx_runtime, on_gpu=True),
    "onnx_cpu": partial(_onnx_runtime, on_gpu=False),
    "iree": _iree,
    "ncnn": _ncnn,
}


def _turn(call, clock):
    """The median call. The first finds the processor's caches full of another engine's data."""
    times = []
    while sum(times) < _TURN_SECONDS:
        start = clock()
        call()
        times.append(clock() - start)
    return median(times[1:] or times)


def serve(engine, case, clock):
    # Engines print, so the answers keep the real standard output to themselves.
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    call = ENGINES[engine](case, [np.load(path) for path in inputs_of(case)])
    require_expected(case, engine, call())
    print("null", file=answers)
    for _ in sys.stdin:
        print(_turn(call, clock), file=answers)


if __name__ == "__main__":
    serve(sys.argv[1], Path(sys.argv[2]), getattr(time, sys.argv[3]))
