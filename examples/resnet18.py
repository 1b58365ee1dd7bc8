"""Build ResNet-18 with the operator builders, and classify a picture on Vulkan.

    pip install '.[examples]'
    python examples/resnet18.py [PICTURE]

The weights are timm/resnet18.a1_in1k, by Ross Wightman (Apache-2.0), and the class names come from
microsoft/resnet-50 (Apache-2.0). Both are downloaded from Hugging Face on the first run. The
default picture is scikit-image's `coffee`, by Rachel Michetti (CC0).
"""

import argparse
import json
from pathlib import Path

import numpy as np

import tosaspv
from tosaspv import ops

SIZE = 224
CROPPED_FROM = 235
MEAN = (0.485, 0.456, 0.406)
DEVIATION = (0.229, 0.224, 0.225)
BATCH_NORM_EPSILON = 1e-5


def download_weights():
    """The network's arrays, by their PyTorch names."""
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file

    return load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))


def build(weights, batch=1):
    """The graph from `image`, f32[batch, 224, 224, 3], to `logits`, f32[batch, 1000]."""
    image = ops.input("image", (batch, SIZE, SIZE, 3), "f32")
    x = relu(batch_norm(convolution(image, weights["conv1.weight"], stride=2), weights, "bn1"))
    x = ops.max_pool2d(x, kernel=(3, 3), stride=(2, 2), pad=(1, 0, 1, 0))
    for layer in (1, 2, 3, 4):
        x = residual_block(x, weights, f"layer{layer}.0", stride=1 if layer == 1 else 2)
        x = residual_block(x, weights, f"layer{layer}.1", stride=1)
    x = ops.avg_pool2d(x, kernel=x.shape[1:3])
    x = ops.conv2d(x, weights["fc.weight"][:, None, None, :], weights["fc.bias"])
    return tosaspv.Graph([image], {"logits": ops.reshape(x, (batch, x.shape[-1]))})


def residual_block(x, weights, name, stride):
    y = convolution(x, weights[f"{name}.conv1.weight"], stride)
    y = relu(batch_norm(y, weights, f"{name}.bn1"))
    y = convolution(y, weights[f"{name}.conv2.weight"], stride=1)
    y = batch_norm(y, weights, f"{name}.bn2")
    if stride > 1:
        x = convolution(x, weights[f"{name}.downsample.0.weight"], stride)
        x = batch_norm(x, weights, f"{name}.downsample.1")
    return relu(ops.add(x, y))


def convolution(x, weight, stride):
    """PyTorch's square convolution with half its kernel as padding. `weight` is [OC, IC, K, K]."""
    size, kernel = x.shape[1], weight.shape[-1]
    before = kernel // 2
    # PyTorch ignores the rows that the last window does not reach. TOSA wants them gone.
    after = before - (size + 2 * before - kernel) % stride
    if after < 0:
        x = ops.slice(x, (0, 0, 0, 0), (x.shape[0], size + after, size + after, x.shape[3]))
    pad = (before, max(after, 0)) * 2
    return ops.conv2d(x, weight.transpose(0, 2, 3, 1), pad=pad, stride=(stride, stride))


def batch_norm(x, weights, name):
    """Written out as a scale and a shift, which folding moves into the convolution before it."""
    scale = weights[f"{name}.weight"] / np.sqrt(weights[f"{name}.running_var"] + BATCH_NORM_EPSILON)
    shift = weights[f"{name}.bias"] - weights[f"{name}.running_mean"] * scale
    return ops.add(ops.mul(x, scale.reshape(1, 1, 1, -1)), shift.reshape(1, 1, 1, -1))


def relu(x):
    return ops.clamp(x, min_val=0, max_val=np.inf)


def read_picture(path=None):
    """The middle of a picture, scaled and normalised as in training."""
    from PIL import Image, ImageOps
    from skimage.data import coffee

    picture = ImageOps.exif_transpose(Image.open(path)) if path else Image.fromarray(coffee())
    picture = ImageOps.fit(picture.convert("RGB"), (CROPPED_FROM, CROPPED_FROM))
    margin = (CROPPED_FROM - SIZE) // 2
    pixels = np.asarray(picture)[margin : margin + SIZE, margin : margin + SIZE] / 255
    return ((pixels - MEAN) / DEVIATION).astype(np.float32)[None]


def download_class_names():
    from huggingface_hub import hf_hub_download

    config = json.loads(Path(hf_hub_download("microsoft/resnet-50", "config.json")).read_bytes())
    return {int(number): names.split(",")[0] for number, names in config["id2label"].items()}


def main():
    parser = argparse.ArgumentParser(description="Classify a picture with ResNet-18.")
    parser.add_argument("picture", nargs="?", type=Path, help="by default, a cup of coffee")
    parser.add_argument("--backend", default="auto")
    arguments = parser.parse_args()

    try:
        image = read_picture(arguments.picture)
        graph = build(download_weights())
        with tosaspv.Session(graph, backend=arguments.backend) as session:
            logits = session.run([image])["logits"][0]
            print(f"{len(graph.nodes)} operators, {len(session.graph.nodes)} after folding")
    except ModuleNotFoundError as error:
        raise SystemExit(f"error: {error}; run `pip install '.[examples]'`") from None
    except (tosaspv.TosaError, OSError) as error:
        raise SystemExit(f"error: {error}") from None

    odds = np.exp(logits - logits.max())
    names = download_class_names()
    for number in np.argsort(-odds)[:5]:
        print(f"{odds[number] / odds.sum():6.1%}  {names[number]}")


if __name__ == "__main__":
    main()
