"""A library's checks. Their report is one more state, which the application does not bind."""

from collections.abc import Sequence
from pathlib import PurePath

import numpy as np

from tosaspv import ops
from tosaspv.ir import Graph, Input, Interface, InterfaceTensor, State
from tosaspv.ir.input_shapes import unique
from tosaspv.passes.reporting import REPORT, Check, Reporting, open_checks, with_report
from tosaspv.program import tables


def with_report_states(graphs: Sequence[Graph]) -> tuple[list[Graph], list[tables.Fault]]:
    """The graphs of one library, and the faults that their reports give by number, from 1."""
    reportings: dict[Graph, Reporting] = {}
    faults: list[tables.Fault] = []
    for graph in dict.fromkeys(graphs):
        reportings[graph] = with_report(graph, open_checks(graph), first_number=len(faults) + 1)
        faults += map(_fault, reportings[graph].checks)
    finished = {graph: _kept(each) if faults else each.graph for graph, each in reportings.items()}
    return [finished[graph] for graph in graphs], faults


def _fault(check: Check) -> tables.Fault:
    [fault] = check.error().faults
    place = fault.location._replace(file=PurePath(fault.location.file).name)
    message = f"{fault.operator}: {fault.message} [{fault.rule}]"
    return tables.Fault(message, str(place), check.has_value)


def _kept(reporting: Reporting) -> Graph:
    """A failed run may have spoiled the other states, so beside those the first report stays."""
    graph = reporting.graph
    outputs, (input_records, output_records) = dict(graph.outputs), graph.interface
    old = Input(REPORT, unique([*(value.name for value in graph.inputs), "report"])[-1])
    if reporting.checks:
        name, new = outputs.popitem()
    else:
        name, new = unique([*outputs, "report"])[-1], ops.const(np.zeros(REPORT.shape, np.int32))
        output_records += (InterfaceTensor(name),)
    if graph.interface.state:
        new = ops.select(ops.cast(ops.slice(old, (0,), (1,)), "bool"), old, new)
    input_records += (InterfaceTensor(old.name, state=State(name)),)
    interface = Interface(input_records, output_records)
    return Graph([*graph.inputs, old], outputs | {name: new}, graph.name, graph.origin, interface)
