"""A stand-alone case: a folder with `model.spv`, `input_N.npy` and `expected_N.npy`."""

from collections.abc import Sequence
from pathlib import Path

from tosaspv.api.arrays import numbered_files
from tosaspv.api.saving import module_files
from tosaspv.ir import Array, Graph
from tosaspv.serializer.writing import serialize
from tosaspv.support.atomic import write_files


def save_case(
    folder: Path, graph: Graph, inputs: Sequence[Array], expected: Sequence[Array]
) -> None:
    """Write the graph as it is, with its data. Either every file changes, or none."""
    files = module_files(graph, serialize(graph), folder / "model.spv", scenario=False)
    for stem, arrays in {"input": inputs, "expected": expected}.items():
        files |= dict.fromkeys(folder.glob(f"{stem}_[0-9]*.npy"))  # Those of an earlier case go.
        files |= numbered_files(folder, stem, arrays)
    write_files(files)
