"""Sets the layers of one model against those of the same names in another, in real values."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from tosaspv.api.adapting import TO_NCHW, TO_NHWC
from tosaspv.inspect.divergence import Arrays, Runner
from tosaspv.ir import Array, Graph, Interface, Value
from tosaspv.passes.folding import fold
from tosaspv.passes.quantize.quantizer import as_it_is_quantized
from tosaspv.passes.quantize.rounding_points import layer_results
from tosaspv.runtime.conversion import dequantized
from tosaspv.support.likeness import Likeness, likeness


class LayerError(NamedTuple):
    name: str
    likeness: Likeness
    is_fitted: bool
    """Whether one side has integers of unknown scale, so that one had to be fitted."""
    added: float = 0
    """Its ratio of noise to signal, less that of the noisiest layer that it reads."""


class Model:
    """One side. Its `results` are the tensors at which its layers end."""

    def __init__(self, graph: Graph, other: Graph, run: Runner, inputs: Arrays) -> None:
        scales = graph.origin.scales
        if scales:
            outputs = (value for node in graph.nodes for value in node.outputs)
            self.results: dict[str, Value] = {x.name: x for x in outputs if x.name in scales}
        else:
            has_floats = any(node.output.dtype.is_float for node in graph.nodes)
            graph = as_it_is_quantized(graph) if has_floats and other.origin.scales else fold(graph)
            self.results = {name: node.output for name, node in layer_results(graph).items()}
        self.graph, self._run, self._inputs = graph, run, inputs

    def data(self, names: list[str]) -> dict[str, Array]:
        """Of those layers: real values, or integers where the scale is unknown."""
        graph, scales = self.graph, self.graph.origin.scales
        records = graph.interface.without_state().inputs
        interface = Interface.plain((), names)._replace(inputs=records)
        part = Graph(
            graph.inputs, {name: self.results[name] for name in names}, interface=interface
        )
        return {
            name: dequantized(array, scales[name]) if _has_scale(array, name, graph) else array
            for name, array in self._run(part, self._inputs).items()
        }


def _has_scale(array: Array, name: str, graph: Graph) -> bool:
    quantization = graph.origin.scales.get(name)
    return quantization is not None and np.size(quantization.scale) in (1, *array.shape[-1:])


def layer_errors(subject: Model, reference: Model) -> list[LayerError]:
    """In the order in which the subject computes them."""
    names = [
        name
        for name, value in subject.results.items()
        if name in reference.results and reference.results[name].type.size == value.type.size
    ]
    if not names:
        return []
    found, expected = subject.data(names), reference.data(names)
    errors = {subject.results[name]: error_of(name, found[name], expected[name]) for name in names}
    return list(_with_added_noise(subject.graph, errors))


def error_of(name: str, found: Array, expected: Array) -> LayerError:
    """Of two arrays of one size, in whichever layout they are most alike."""
    is_fitted = (found.dtype.kind in "iu") != (expected.dtype.kind in "iu")
    layouts = [
        expected.transpose(axes) for axes in (TO_NHWC, TO_NCHW) if expected.ndim == len(axes)
    ]
    layouts += [expected.swapaxes(-1, -2)] if expected.ndim > 1 else []
    layouts = [expected.reshape(found.shape), *(it for it in layouts if it.shape == found.shape)]
    pairs = (
        (_fitted(found, it), _fitted(it, found)) if is_fitted else (found, it) for it in layouts
    )
    return LayerError(name, max(likeness(*pair) for pair in pairs), is_fitted)


def _fitted(array: Array, reals: Array) -> Array:
    """Integers with the scale and the offset that bring them nearest. Floats stay as they are."""
    if array.dtype.kind not in "iu":
        return array
    steps, wanted = (
        array - array.mean(),
        np.nan_to_num(reals.astype(np.float64), posinf=0, neginf=0),
    )
    return np.asarray(steps * np.vdot(steps, wanted) / (np.vdot(steps, steps) or 1) + wanted.mean())


def _with_added_noise(graph: Graph, errors: Mapping[Value, LayerError]) -> Iterator[LayerError]:
    noises: dict[Value, float] = {}
    for node in graph.nodes:
        inherited = max((noises.get(value, 0) for value in node.inputs), default=0)
        for value in node.outputs:
            noises[value] = inherited
            if error := errors.get(value):
                noises[value] = 10 ** (-max(error.likeness.snr, -300) / 10)
                yield error._replace(added=noises[value] - inherited)
