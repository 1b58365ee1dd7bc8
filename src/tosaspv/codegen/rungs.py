"""A family's ladder of programs, for a library that is written without its device."""

from collections.abc import Mapping, Sequence

from tosaspv.codegen.contents import Catalog
from tosaspv.codegen.lowering import Planner
from tosaspv.ir import Graph
from tosaspv.program.device_profile import DeviceProfile
from tosaspv.program.ladder import is_enough
from tosaspv.program.needs import needs_of_program
from tosaspv.program.plan import Needs, Program


class Rungs:
    """Lowers graphs, which are the variants of one model, for one rung after another.

    The first rung decides how each weight is packed, and all upload the graph's own arrays. They
    share no buffer, since a preparation may need a feature that a lower rung lacks.
    """

    def __init__(self, graphs: Sequence[Graph], state: Mapping[str, str] | None = None) -> None:
        self._graphs, self._state = graphs, state
        self._catalog = Catalog(packs_on_device=True)
        self._made: list[tuple[Planner, Program, Needs]] = []
        """A planner and its program keep the catalog's entries."""

    def program_for(self, rung: DeviceProfile) -> Program | None:
        """None if it can run an earlier program of its family."""
        if any(
            program.device.family == rung.family and is_enough(rung, needs)
            for _, program, needs in self._made
        ):
            return None
        self._catalog.forget_places()
        planner = Planner(rung, state=self._state, catalog=self._catalog)
        program = planner.program(self._graphs)
        self._made.append((planner, program, needs_of_program(program)))
        return program
