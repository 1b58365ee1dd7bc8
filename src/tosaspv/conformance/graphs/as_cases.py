"""Random graphs as cases in the format of Arm's, with a module where those have a flatbuffer."""

import itertools
import json
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tosaspv.api.arrays import numbered_files
from tosaspv.api.saving import module_files
from tosaspv.conformance.cases import DESCRIPTION, GRAPH, bounds_file
from tosaspv.conformance.graphs.random_samples import Sample, random_case
from tosaspv.ir import Array
from tosaspv.ops.target import Target
from tosaspv.serializer import serialize
from tosaspv.support.atomic import write_files

_MODULE = "test.spv"


class Draw(NamedTuple):
    """One graph to be made. It depends on the seed, its number and the target alone."""

    folder: Path
    seed: int
    number: int
    target: Target


def write_graph(draw: Draw) -> int:
    """Returns the number of cases written, as for an operator's batch."""
    seeds = np.random.default_rng([draw.seed, draw.number])
    samples = (
        random_case(int(seeds.integers(2**62)), None, draw.target) for _ in itertools.count()
    )
    sample = next(sample for sample in samples if len(sample.graph.nodes) > 1)
    write_sample(sample, draw.folder / "graphs" / f"graph_{draw.seed}_{draw.number:05}")
    return 1


def write_sample(sample: Sample, folder: Path) -> None:
    """An output's reference is the least that it may be, and its bounds are the most."""
    graph = sample.graph
    inputs = numbered_files(folder, "given", sample.inputs)
    least = numbered_files(folder, "ref", [_as_reference(each.low) for each in sample.allowed])
    most = [_as_reference(each.high) for each in sample.allowed]
    modes = {
        name: {"mode": "INTERVAL" if value.dtype.is_float else "EXACT"}
        for name, value in graph.outputs.items()
    }
    description = {
        "tosa_file": _MODULE,
        "ifm_name": [value.name for value in graph.inputs],
        "ifm_file": [path.name for path in inputs],
        "ofm_name": list(graph.outputs),
        "ofm_file": [path.name for path in least],
        "meta": {"compliance": {"tensors": modes}},
        "test_requirements": {"bounds_file_required": True},
        "test_details": {"operator": GRAPH},
    }
    files = module_files(graph, serialize(graph), folder / _MODULE) | inputs | least
    files |= numbered_files(folder, bounds_file("ref"), most)
    write_files(files | {folder / DESCRIPTION: json.dumps(description, indent=1).encode()})


def _as_reference(array: Array) -> Array:
    return array if array.dtype.kind in "bi" else array.astype(np.float64)
