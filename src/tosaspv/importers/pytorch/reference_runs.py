"""Running a captured program on PyTorch, to set its tensors beside those of our graph."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch.export.graph_signature import InputKind

from tosaspv.importers.pytorch.capturing import Captured
from tosaspv.importers.pytorch.eager_runs import run_program, user_outputs
from tosaspv.importers.pytorch.reader import TorchProgram
from tosaspv.importers.pytorch.torch_tensors import TorchTensor, array_of, tensor_of
from tosaspv.ir import Array, Graph


class ReferenceRuns:
    """Each run starts from the first state. Arrays go by the names in our graphs."""

    def __init__(self, captured: Captured, program: TorchProgram) -> None:
        self._captured, self._program = captured, program
        inputs, walk, _ = program.translated({}, keeps_state=False)
        self._nodes = {
            node.name: node
            for node in program.module.graph.nodes
            if node.op == "call_function" and _is_computed(walk.results[node])
        }
        tensors = {name: walk.results[node] for name, node in self._nodes.items()}
        self.inner: Graph = program.assembled(inputs, tensors)
        """Its outputs are all that the operators compute from data, in their order."""
        self.locations = {name: walk.location_of(node) for name, node in self._nodes.items()}
        examples = zip(program.inputs, captured.examples or (), strict=False)
        self.examples = {name: _as_array(tensor) for name, tensor in examples if tensor.numel()}

    def outputs(self, inputs: Mapping[str, Array], names: Sequence[str]) -> list[Array]:
        """Those that the module returns are from before any decomposition."""
        decomposed, exported = self._captured.program, self._captured.exported
        results = self._run(decomposed, inputs)[0]
        returned = self._run(exported, inputs)[0]
        for ours, theirs in zip(user_outputs(decomposed), user_outputs(exported), strict=True):
            results[ours] = returned[theirs]
        return [_as_array(results[self._program.outputs[name]]) for name in names]

    def inner_tensors(self, inputs: Mapping[str, Array], names: Sequence[str]) -> list[Array]:
        results = self._run(self._captured.program, inputs, keeps_all=True)[1]
        return [_as_array(results[self._nodes[name]]) for name in names]

    def _run(
        self, program: Any, inputs: Mapping[str, Array], keeps_all: bool = False
    ) -> tuple[list[Any], dict[Any, Any]]:
        names, given = iter(self._program.inputs), []
        specs = self._captured.program.graph_signature.input_specs
        for node, spec in zip(self._program.placeholders, specs, strict=True):
            example = node.meta.get("val")
            if spec.kind is not InputKind.USER_INPUT:
                continue
            if not torch.is_tensor(example):
                given.append(example)
            elif (name := next(names)) in inputs:
                tensor = tensor_of(inputs[name])
                given.append(
                    (torch.view_as_complex(tensor) if example.is_complex() else tensor).to(
                        example.dtype
                    )
                )
            else:
                given.append(torch.empty(example.shape, dtype=example.dtype))
        return run_program(program, given, keeps_all)


def _is_computed(result: object) -> bool:
    return isinstance(result, TorchTensor) and result.data is None


def _as_array(result: Any) -> Array:
    tensor = torch.as_tensor(result).detach()
    return array_of(torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor)
