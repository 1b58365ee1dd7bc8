"""ncnn's Vulkan backend at f32, as a peer on ResNet-18. As a script: CASE OUTPUT REPEATS."""

import json
import sys
import time
from pathlib import Path

import numpy as np


def write_model(graph, folder):
    """A folded ResNet in ncnn's format, with each ReLU inside the convolution before it."""
    lines, weights = [], []
    blobs = {graph.inputs[0]: "image"}
    for node in graph.nodes:
        source = blobs[node.inputs[0]]
        name = blobs[node.output] = f"t{len(blobs)}"
        producer = node.inputs[0].producer
        if node.op.name == "CLAMP" and producer.op.name == "CONV2D":
            next(line for line in lines if line[1] == source)[3] += " 9=1"
            blobs[node.output] = source
        elif node.op.name in ("SLICE", "RESHAPE"):  # ncnn drops the rows that no window reaches.
            blobs[node.output] = source
        else:
            sources = [blobs[value] for value in node.inputs if value in blobs]
            layer, options = _layer(node, weights)
            lines.append([layer, name, sources, options])
    lines[-1][1] = "logits"
    text = list(_with_splits(lines))
    blob_count = 1 + sum(int(line.split()[3]) for line in text)
    header = ["7767517", f"{len(text) + 1} {blob_count}", "Input image 0 1 image"]
    (folder / "ncnn.param").write_text("\n".join([*header, *text, ""]))
    (folder / "ncnn.bin").write_bytes(b"".join(weights))


def _layer(node, weights):
    if node.op.name == "CONV2D":
        kernel, bias = node.inputs[1].known, node.inputs[2].known
        weights += [bytes(4), kernel.transpose(0, 3, 1, 2).tobytes(), bias.tobytes()]
        channels, size = kernel.shape[:2]
        if node.inputs[0].shape[1:3] == (1, 1):
            return "InnerProduct", f"0={channels} 1=1 2={kernel.size}"
        stride = node.attributes["stride"][0]
        return "Convolution", f"0={channels} 1={size} 3={stride} 4={size // 2} 5=1 6={kernel.size}"
    return {
        "CLAMP": ("ReLU", ""),
        "ADD": ("BinaryOp", "0=0"),
        "MAX_POOL2D": ("Pooling", "0=0 1=3 2=2 3=1 5=1"),
        "AVG_POOL2D": ("Pooling", "0=1 4=1"),
    }[node.op.name]


def _with_splits(lines):
    """In ncnn a blob has one reader, so each reader gets its own copy."""
    for layer, name, sources, options in lines:
        inputs = [source if source == "image" else f"{source}_{name}" for source in sources]
        readers = [f"{name}_{other[1]}" for other in lines if name in other[2]] or [name]
        output = readers[0] if len(readers) == 1 else name
        yield f"{layer} {name} {len(inputs)} 1 {' '.join(inputs)} {output} {options}"
        if len(readers) > 1:
            yield f"Split {name}_split 1 {len(readers)} {name} {' '.join(readers)}"


def main(case, output, repeats):
    import ncnn

    if not ncnn.get_gpu_count():
        raise SystemExit("ncnn found no Vulkan device")
    net = ncnn.Net()
    net.opt.use_vulkan_compute = True
    net.opt.use_fp16_packed = net.opt.use_fp16_storage = net.opt.use_fp16_arithmetic = False
    net.opt.use_bf16_storage = False
    net.load_param(str(case / "ncnn.param"))
    net.load_model(str(case / "ncnn.bin"))
    if not net.opt.use_vulkan_compute:
        raise SystemExit("ncnn fell back to its CPU backend")
    image = np.ascontiguousarray(np.load(case / "input_0.npy")[0].transpose(2, 0, 1))
    times = []
    for _ in range(repeats + 1):
        start = time.perf_counter()
        with net.create_extractor() as extractor:
            extractor.input("image", ncnn.Mat(image).clone())
            logits = np.array(extractor.extract("logits")[1])
        times.append(time.perf_counter() - start)
    np.save(output, logits)
    print(json.dumps(times[1:]))
    net.clear()


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], int(sys.argv[3]))
