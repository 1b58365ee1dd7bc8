"""What a model keeps between runs: variable tensors, and resource variables."""

from collections.abc import Iterable, Set
from typing import NamedTuple, TypeAlias

from tosaspv import ops
from tosaspv.decompose.quantized.lookups import computed
from tosaspv.importers.tflite.model import Record
from tosaspv.importers.tflite.tensors import TfliteTensor
from tosaspv.ir import Array, Value

Variable: TypeAlias = int | Record
"""A resource variable goes by a number, which is what its handle holds."""


class Recalled(NamedTuple):
    """A variable as the run before left it, which `input` gives."""

    input: Value
    tensor: TfliteTensor
    first: Array


class Variables:
    """Those in `changing` become state. The others are the constants that they start as."""

    def __init__(self, changing: Set[Variable], input_names: Iterable[str]) -> None:
        self.assigned: dict[Variable, TfliteTensor] = {}
        """In this run, so far."""
        self.initial: dict[Variable, TfliteTensor] = {}
        self.initializers: set[int] = set()
        """The subgraphs that CALL_ONCE has run."""
        self.recalled: dict[Variable, Recalled] = {}
        self._changing = changing
        self._inherited: set[Variable] = set()
        self._names = set(input_names)
        self._handles: dict[tuple[str, str], int] = {}

    def handle(self, container: str, name: str) -> int:
        return self._handles.setdefault((container, name), len(self._handles))

    def read(self, variable: Variable, record: Record) -> TfliteTensor | None:
        """As the tensor `record`. None if nothing has given it a value."""
        if variable in self.assigned or variable not in self.initial:
            return self.assigned.get(variable)
        self._inherited.add(variable)
        if variable not in self._changing:
            return self.initial[variable]
        if variable not in self.recalled:
            first = computed(self.initial[variable].for_caller())
            name = record.name or "state"
            while name in self._names:
                name = f"{name}_{len(self.recalled)}"
            self._names.add(name)
            input = ops.input(name, first.shape, first.dtype)
            self.recalled[variable] = Recalled(
                input, TfliteTensor.from_caller(record, input), first
            )
        return self.recalled[variable].tensor

    @property
    def carried(self) -> set[Variable]:
        """Only what is assigned after it was read can change the next run."""
        return self._inherited & self.assigned.keys()
