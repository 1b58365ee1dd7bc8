"""What a model keeps between runs. A graph keeps nothing, so each run starts as the first does."""

from collections.abc import Hashable

from tosaspv.importers.tflite.tensors import TfliteTensor


class State:
    """Resource variables go by numbers, which are what their handles hold."""

    def __init__(self) -> None:
        self.variables: dict[int, TfliteTensor] = {}
        self._handles: dict[tuple[str, str], int] = {}
        self._read_as: dict[Hashable, str] = {}
        self._written_from: dict[Hashable, str] = {}

    def handle(self, container: str, name: str) -> int:
        return self._handles.setdefault((container, name), len(self._handles))

    def was_read(self, variable: Hashable, tensor: str) -> None:
        self._read_as.setdefault(variable, tensor)

    def was_written(self, variable: Hashable, tensor: str) -> None:
        """Only what is written after a read could change the next run."""
        if variable in self._read_as:
            self._written_from[variable] = tensor

    @property
    def notes(self) -> list[str]:
        pairs = {last: self._read_as[variable] for variable, last in self._written_from.items()}
        remedy = f"to keep it, add these to its `outputs` and `inputs`, and run with state={pairs}"
        return [f"its state starts afresh in each run; {remedy}"] if pairs else []
