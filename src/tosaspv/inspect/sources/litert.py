"""A TFLite model on LiteRT's reference kernels, which define its results."""

import multiprocessing
from collections.abc import Mapping, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from tosaspv.api.loading import Cut
from tosaspv.importers.tflite import inner_tensors
from tosaspv.inspect.divergence import Arrays
from tosaspv.inspect.sources.comparison import require_framework
from tosaspv.ir import Array, Location, ToolError, UnsupportedError
from tosaspv.ir.input_shapes import InputShapes
from tosaspv.support.wording import first_line


class LiteRT:
    framework = "LiteRT"

    def __init__(self, path: Path, data: memoryview, shapes: InputShapes, cut: Cut) -> None:
        require_framework(self.framework, "ai-edge-litert")
        if cut.inputs is not None or cut.outputs is not None:
            raise UnsupportedError(f"{path}: LiteRT runs only whole models, so leave out the cut")
        self._path, self._signature = path, cut.signature
        self.inner, self._numbers = inner_tensors(data, str(path), shapes, cut.signature)

    def outputs(self, inputs: Arrays, names: Sequence[str]) -> Sequence[Array]:
        return self._run(inputs, self._numbers.outputs)

    def inner_tensors(self, inputs: Arrays, names: Sequence[str]) -> Sequence[Array]:
        return self._run(inputs, [self._numbers.inner[name] for name in names])

    def location_of(self, name: str) -> Location:
        node = self.inner.outputs[name].producer
        return node.location if node else Location(str(self._path))

    def _run(self, inputs: Arrays, wanted: Sequence[int]) -> Sequence[Array]:
        """In a process of its own, as a reference kernel aborts on what it does not expect."""
        arrays = (inputs[value.name] for value in self.inner.inputs)
        given = dict(zip(self._numbers.inputs, arrays, strict=True))
        job = str(self._path), self._signature, self._numbers.subgraph, given, wanted
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as worker:
            try:
                return worker.submit(_interpreted, *job).result()
            except BrokenExecutor:
                raise ToolError(f"{self._path}: LiteRT crashed on it") from None
            except (RuntimeError, ValueError) as error:
                problem = f"{self._path}: LiteRT cannot run it: {first_line(error)}"
                raise ToolError(problem) from None


def _interpreted(
    file: str,
    signature: str | None,
    subgraph: int,
    given: Mapping[int, Array],
    wanted: Sequence[int],
) -> list[Array]:
    """Tensors go by their numbers. Our graphs hold a complex number as a pair of reals."""
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    interpreter = Interpreter(
        file,
        experimental_op_resolver_type=OpResolverType.BUILTIN_REF,
        experimental_preserve_all_tensors=True,
    )

    def array_for(details: Mapping[str, Any]) -> Array:
        array, dtype = given[details["index"]], np.dtype(details["dtype"])
        return (array[..., 0] + 1j * array[..., 1]).astype(dtype) if dtype.kind == "c" else array

    if signature is None:
        arrays = {each["index"]: array_for(each) for each in interpreter.get_input_details()}
        for number, array in arrays.items():
            interpreter.resize_tensor_input(number, array.shape)
        interpreter.allocate_tensors()
        for number, array in arrays.items():
            interpreter.set_tensor(number, array)
        interpreter.invoke()
    else:
        run = interpreter.get_signature_runner(signature)
        run(**{name: array_for(each) for name, each in run.get_input_details().items()})
    results = (interpreter.get_tensor(number, subgraph) for number in wanted)
    return [np.stack([x.real, x.imag], -1) if x.dtype.kind == "c" else x for x in results]
