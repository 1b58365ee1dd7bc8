"""`Session`: a graph made ready once, and run many times."""

import contextlib
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from tosaspv.ir import Array, DeviceError, Graph, InputError
from tosaspv.ir.input_shapes import InputShapes
from tosaspv.ir.resizable import ResizableGraph
from tosaspv.ops.target import Target
from tosaspv.passes.half_storage import HalfStorage, is_half
from tosaspv.runtime.arguments import (
    Inputs,
    by_position,
    data_for,
    parameters_of,
    require_target,
    with_empty_inputs,
)
from tosaspv.runtime.backends import backend_named, open_backend
from tosaspv.runtime.conversion import Conversion
from tosaspv.runtime.device_tensor import DeviceTensor
from tosaspv.runtime.executor import Data, on_host
from tosaspv.runtime.padding import Padding
from tosaspv.runtime.profiling import KernelTime, kernel_times, require_timed
from tosaspv.runtime.run_checks import D
from tosaspv.runtime.shape_lists import Shapes, listed_shapes, own_shapes
from tosaspv.runtime.state import state_pairs
from tosaspv.runtime.variants import Options, Variant, require_legal

if TYPE_CHECKING:
    from tosaspv.program.plan import Plan
    from tosaspv.runtime.vulkan.devices import Device

_MOST_VARIANTS = 32
"""How many sets of input shapes a session keeps ready, beyond those that it was asked to."""
_MOST_UNSHARED = 4
"""The same, on a backend whose variants each hold their own weights."""


class Session:
    """Runs a graph. Threads may share a session, and their runs take turns.

    `backend` is "compute" (shaders, on any Vulkan device), "graph" (VK_ARM_data_graph), "numpy"
    (the reference), or "auto": "graph" on a device that natively supports the graph, and
    otherwise "compute". `device` is an index or a part of a name, as `tosaspv doctor` lists them.
    The graph must meet `target`, which by default is all of TOSA at `level`. `tune` times several
    kernels for each heavy operator, and remembers the fastest. `gpu` names a family of GPUs whose
    kernels to run, on whatever device is in use.

    With `real_values`, a tensor that has a scale and a zero point is taken and given as floats.
    The graph's state stays on the device, and is left out of what `run` takes and gives. `state`
    adds to it, and maps outputs to the inputs that they become in the next run; these start at
    zero. With `state={}` nothing is state.

    A model with unknown dimensions takes inputs of any size. Each of `shapes` is what `load` takes
    as `input_shapes`, and is made ready at once, and kept. With `pad`, inputs are padded with zeros
    to the least of those that holds them, and outputs are trimmed. The first such run is compared
    with an exact one, and is refused if they differ.

    `precision="f16"` stores a float model's weights and its layers' operands in f16. Sums and all
    other arithmetic stay f32, and so do the inputs, the outputs and the state.
    """

    def __init__(
        self,
        graph: Graph,
        backend: str = "auto",
        fold: bool = True,
        *,
        device: "Device | int | str | None" = None,
        target: Target | None = None,
        level: str = "8K",
        tune: bool = False,
        gpu: str | None = None,
        real_values: bool = False,
        state: Mapping[Any, Any] | None = None,
        shapes: Iterable[InputShapes] | None = None,
        pad: bool = False,
        precision: str | None = None,
    ) -> None:
        if not isinstance(graph, Graph):
            found = type(graph).__name__
            raise InputError(f"a session needs a Graph, not a {found}; tosaspv.load reads a file")
        require_target(target)
        pairs = state_pairs(graph, state)
        target = target or Target(level=level)
        backend, halves = backend_named(backend, gpu), HalfStorage() if is_half(precision) else None
        self._options = Options(backend, fold, device, target, tune, gpu, pairs, halves)
        self._kept = listed_shapes(graph, shapes, pairs.values())
        if pad and not self._kept:
            raise InputError("pad=True needs shapes to pad to", remedy="give shapes=[...]")
        self._resized = graph.resized if isinstance(graph, ResizableGraph) else None
        self._shapes = own_shapes(graph)
        own = tuple(self._shapes.values())
        first = self._kept[0] if self._kept else own
        self._lock = threading.Lock()
        self._spoiled: set[int] = set()
        """The positions of the state that a failed run has written, and nothing has set since."""
        with _within_host_memory():
            opening = graph if first == own else self._graph_at(first)
            require_legal(opening, self._options)
            self._backend = open_backend(self._options)
            self._latest = self._backend.prepare(opening)
        self._shapes = dict(zip(self._shapes, first, strict=True))
        self._variants = {first: self._latest}
        self._executors = {self._latest.executor}

        self._real_values = real_values
        parameters = parameters_of(graph, real_values=real_values)
        parameters = with_empty_inputs(parameters, graph, real_values=real_values)
        inputs = {each.name: each for each in parameters}
        self._state = [
            inputs.pop(name)._replace(pattern=self._shapes[name]) for name in pairs.values()
        ]
        self._inputs = [*inputs.values()]
        self._outputs = self._outputs_of(self._latest.graph)
        self.reset_state()
        with self._in_use():
            self._prepare_kept()
        self._padding = None
        if pad and self._resized:
            graphs = {each: self._variants[each].graph for each in self._kept}
            self._padding = Padding([*self._shapes], self._inputs, graphs, self._resized)

    @property
    def backend(self) -> str:
        """The backend in use, and so never "auto"."""
        return self._latest.backend

    @property
    def reason(self) -> str:
        """Why that backend is in use."""
        return self._latest.reason

    @property
    def device(self) -> "Device | None":
        """The Vulkan device, which prints as its name."""
        return self._latest.device

    @property
    def graph(self) -> Graph:
        """The graph as it is run: after folding, and with the shapes of the latest inputs."""
        return self._latest.graph

    @property
    def plan(self) -> "Plan | None":
        """The kernels and buffers of the compute backend. Its form may change between releases."""
        return self._latest.plan

    @property
    def memory_bytes(self) -> int:
        """The Vulkan memory that the session holds."""
        with self._lock:
            return sum(executor.memory_bytes for executor in self._executors)

    def run(self, inputs: Inputs = ()) -> dict[str, Array]:
        """The outputs by name, in the graph's order. Each is a new array that the caller owns."""
        with self._in_use():
            outputs = self._results(self._fitted(inputs), on_device=False)
            return {name: self._outputs[name].to_caller(on_host(y)) for name, y in outputs.items()}

    def run_on_device(self, inputs: Inputs = ()) -> dict[str, DeviceTensor]:
        """As `run`, but the outputs stay on the device, for this session or another to take."""
        with self._in_use():
            outputs = self._results(self._fitted(inputs), on_device=True)
            return {name: DeviceTensor(kept, self._outputs[name]) for name, kept in outputs.items()}

    def read_state(self) -> dict[str, Array]:
        """A copy of the state, by the names of its inputs."""
        with self._in_use():
            self._require_sound_state()
            copies = zip(self._state, self._latest.executor.copy_state(), strict=True)
            return {each.name: each.conversion.to_caller(on_host(data)) for each, data in copies}

    def set_state(self, tensors: Mapping[Any, ArrayLike]) -> None:
        """Replace some of the state, by the names of its inputs."""
        if not isinstance(tensors, Mapping):
            raise InputError(f"set_state takes arrays by name, not a {type(tensors).__name__}")
        given = by_position(self._state, tensors, "the state")
        data = {position: self._state[position].fitted(each) for position, each in given.items()}
        with self._in_use():
            self._latest.executor.set_state(data)
            self._spoiled -= data.keys()
            self._is_at_start = False

    def reset_state(self) -> None:
        """Make the state what it was before the first run."""
        with self._in_use():
            self._start(self._latest)

    def profile(self, inputs: Inputs = ()) -> list[KernelTime]:
        """Run the kernels one after another, and time each with the device's timestamps.

        On Arm's emulation layer they are the operators, if VMEL_GRAPH_PROFILING is 1.
        """
        with self._in_use():
            given = self._fitted(inputs)
            shapes, padding = self._shapes_of(given), self._padding
            holder = padding and padding.holder_of(shapes)
            if padding and holder and padding.is_proven(shapes, holder):
                given = padding.padded(given, holder)
            variant, data = self._ready_for(given)
            require_timed(variant)
            if variant.checks.has_report or variant.plan is None:
                # Timing kernels reads no output, so a run gives the report. Arm's layer times it.
                before = dict(enumerate(variant.executor.copy_state()))
                self._passed(variant, variant.executor.run_on_device(data))
                variant.executor.set_state(before)
            return kernel_times(variant, data)

    def close(self) -> None:
        """Free all that the session holds on the device. Garbage collection does the same."""
        with self._lock:
            self._variants.clear()
            while self._executors:
                self._executors.pop().close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        on_device = f" on {self.device}" if self.device else ""
        return f"<Session {self.graph.name!r}: {self.backend}{on_device}, as {self.reason}>"

    @contextlib.contextmanager
    def _in_use(self) -> Iterator[None]:
        with self._lock, _within_host_memory():
            if not self._variants:
                raise InputError("the session is closed")
            yield

    def _fitted(self, inputs: Inputs) -> dict[str, Data]:
        for each in self._state:
            if isinstance(inputs, Mapping) and each.name in inputs:
                raise InputError(f"input {each.name!r} is state", remedy="give it to set_state")
        self._require_sound_state()
        data = data_for(self._inputs, inputs)
        return {each.name: given for each, given in zip(self._inputs, data, strict=True)}

    def _shapes_of(self, given: Mapping[str, Data]) -> Shapes:
        return tuple((self._shapes | {name: x.shape for name, x in given.items()}).values())

    def _ready_for(self, given: Mapping[str, Data]) -> tuple[Variant, Sequence[Data]]:
        if self._resized is not None:
            self._turn_to(self._shapes_of(given))
        self._latest.checks.require_valid(given)
        self._is_at_start = False
        return self._latest, [each for each in given.values() if 0 not in each.shape]

    def _run_as_given(self, given: Mapping[str, Data], on_device: bool) -> dict[str, Data]:
        variant, data = self._ready_for(given)
        results = variant.executor.run_on_device(data) if on_device else variant.executor.run(data)
        return dict(zip(self._outputs, self._passed(variant, results), strict=True))

    def _results(self, given: Mapping[str, Data], on_device: bool) -> dict[str, Data]:
        padding = self._padding
        if not (padding and (holder := padding.holder_of(shapes := self._shapes_of(given)))):
            return self._run_as_given(given, on_device)
        if not padding.is_proven(shapes, holder):
            if not padding.is_telling(given, holder):
                return self._run_as_given(given, on_device)
            self._try_padding(padding, given, holder)
        wanted = padding.outputs.at(shapes)
        return padding.trimmed(self._run_as_given(padding.padded(given, holder), on_device), wanted)

    def _try_padding(self, padding: Padding, given: Mapping[str, Data], holder: Shapes) -> None:
        """Compare a padded run with an exact one. Neither leaves a mark on the state."""
        shapes = self._shapes_of(given)
        self._turn_to(shapes)
        graph = self._latest.graph
        padding.outputs.note(shapes, graph)
        exact = self._trial(given)
        wanted = {name: y.shape for name, y in exact.items() if name not in self._options.state}
        padded = self._trial(padding.padded(given, holder))
        padded |= padding.trimmed(padded, wanted)
        padding.judge(shapes, holder, graph, exact, padded)

    def _trial(self, given: Mapping[str, Data]) -> dict[str, Data]:
        """All the outputs of a run, those that feed the state included. It is then undone."""
        self._turn_to(self._shapes_of(given))
        executor, was_at_start = self._latest.executor, self._is_at_start
        before = dict(enumerate(executor.copy_state()))
        try:
            outputs = self._run_as_given(given, on_device=False)
            return outputs | dict(zip(self._options.state, executor.copy_state(), strict=True))
        finally:
            executor.set_state(before)
            self._is_at_start = was_at_start
            self._spoiled.clear()

    def _outputs_of(self, graph: Graph) -> dict[str, Conversion]:
        """Other shapes may leave out other outputs, as empty."""
        return {
            record.name: Conversion.of(graph.outputs[record.name].dtype, record, self._real_values)
            for record in graph.interface.outputs
            if record.name not in self._options.state
        }

    def _passed(self, variant: Variant, outputs: Sequence[D]) -> Sequence[D]:
        """The caller's outputs, unless the device has reported a fault."""
        try:
            return variant.checks.without_report(outputs)
        except BaseException:
            self._spoiled = set(range(len(self._state)))
            raise

    def _require_sound_state(self) -> None:
        if self._spoiled:
            raise InputError(
                f"a run that failed has changed the state {self._state[min(self._spoiled)].name!r}",
                remedy="call reset_state, or give all of it to set_state",
            )

    def _start(self, variant: Variant) -> None:
        first = variant.graph.with_state(self._options.state).first_state()
        arrays = (np.asarray(first[each.name], order="C") for each in self._state)
        variant.executor.set_state(dict(enumerate(arrays)))
        self._state = [each._replace(pattern=first[each.name].shape) for each in self._state]
        self._is_at_start = True
        self._spoiled.clear()

    def _prepare_kept(self) -> None:
        """All are loaded before any is recorded, so that the arena is allocated once."""
        first = self._latest
        for shapes in self._kept[1:]:
            self._variants[shapes] = self._prepared(self._graph_at(shapes))
        for shapes in self._kept:
            self._variants[shapes].warm_up(self._options.state.values())
        if self._kept:
            first.executor.switch_to(first.key)
            self._start(first)

    def _graph_at(self, shapes: Shapes) -> Graph:
        assert self._resized
        graph = self._resized(shapes)
        state_pairs(graph, self._options.state)  # Each output must still fit its input.
        return graph

    def _turn_to(self, shapes: Shapes) -> None:
        known, latest = self._variants.get(shapes), self._latest
        if known is latest:
            latest.executor.switch_to(latest.key)  # A failure may have left it between variants.
            return
        graph = known.graph if known else self._graph_at(shapes)
        starts_again = self._changes_state(graph)
        variant = known or self._prepared(graph)
        try:
            variant.executor.switch_to(variant.key)
        except BaseException:
            if not known:
                variant.executor.drop(variant.key)
            raise
        if starts_again:
            self._start(variant)
        elif variant.executor is not latest.executor:  # Only a change of backend copies the state.
            variant.executor.set_state(dict(enumerate(latest.executor.copy_state())))
        self._variants.pop(shapes, None)
        self._latest = self._variants[shapes] = variant  # Now the newest.
        self._outputs = self._outputs_of(variant.graph)
        spare = [each for each in self._variants if each not in self._kept]
        if len(spare) > (_MOST_VARIANTS if variant.plan else _MOST_UNSHARED):
            oldest = self._variants.pop(spare[0])
            oldest.executor.drop(oldest.key)

    def _changes_state(self, graph: Graph) -> bool:
        """A reader may give a state the batch of the inputs. Only an unused one can follow it."""
        shapes = {value.name: value.shape for value in graph.inputs}
        changed = [each.name for each in self._state if shapes[each.name] != each.pattern]
        if changed and not self._is_at_start:
            problem = f"these inputs change the shape of the state {changed[0]!r}"
            raise InputError(problem, remedy="call reset_state first")
        return bool(changed)

    def _prepared(self, graph: Graph) -> Variant:
        require_legal(graph, self._options)
        variant = self._backend.prepare(graph)
        self._executors.add(variant.executor)
        return variant


@contextlib.contextmanager
def _within_host_memory() -> Iterator[None]:
    try:
        yield
    except MemoryError as error:
        raise DeviceError(f"the host is out of memory. {error}".strip()) from None
