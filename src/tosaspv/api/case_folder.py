"""A stand-alone case: a folder with `model.spv`, `input_N.npy` and `expected_N.npy`."""

from collections.abc import Sequence
from pathlib import Path

from tosaspv.api.arrays import numbered_files, numbered_files_in
from tosaspv.api.saving import module_files
from tosaspv.ir import Array, Graph
from tosaspv.serializer.writing import serialize
from tosaspv.support.atomic import unnamed, write_files


def save_case(
    folder: Path, graph: Graph, inputs: Sequence[Array], expected: Sequence[Array]
) -> None:
    """Write the graph as it is, with its data. Either every file changes, or none."""
    files = module_files(graph, serialize(graph), folder / "model.spv", scenario=False)
    for stem, arrays in {"input": inputs, "expected": expected}.items():
        files |= dict.fromkeys(numbered_files_in(folder, stem))  # Those of an earlier case go.
        files |= numbered_files(folder, stem, arrays)
    # A folder with the model in another form holds a user's own case.
    models = {path.name for path in folder.glob("model.*")} - {"model.constants.npz"}
    is_a_saved_case = models == {"model.spv"} and (folder / "expected_0.npy").exists()
    write_files(unnamed(files, lambda _: is_a_saved_case))
