"""Each distinct plan of each ladder, on lavapipe, with only the features of its own route."""

from dataclasses import replace

import numpy as np
import pytest
from support import libraries
from support.kernels import Draft
from support.model_files import assert_expected
from support.networks import NETWORKS
from support.programs import write_program_file

import tosaspv
from tosaspv import ops
from tosaspv.codegen.rungs import Rungs
from tosaspv.ops.reference import evaluate
from tosaspv.program.device_profile import FAMILIES
from tosaspv.program.ladder import ladder_of


def pytest_generate_tests(metafunc):
    if "network" in metafunc.fixturenames:
        metafunc.parametrize("network", NETWORKS if metafunc.config.getoption("export_all") else [])


def on_lavapipe(rung, own):
    """It has matrices of other shapes, and keeps subnormals without being asked."""
    if rung.matrix_shapes:
        rung = replace(rung, matrix_shapes=own.matrix_shapes, subgroup_size=own.subgroup_size)
    shared_bytes = min(rung.max_shared_bytes, own.max_shared_bytes)
    return replace(rung, half_subnormals_on_request=False, max_shared_bytes=shared_bytes)


def results_of_each_plan(programs, folder, graph, inputs, device, families=FAMILIES):
    (folder / "steps").write_bytes(b"\0" + b"".join(x.tobytes() for x in inputs))
    types, seen = [value.type for value in graph.outputs.values()], set()
    for family in families:
        rungs = Rungs([graph])
        for rung in ladder_of(family):
            program = rungs.program_for(on_lavapipe(rung, device.profile))
            codes = program and tuple(each.code for each in program.variants[0].dispatches)
            if not codes or codes in seen:
                continue
            seen.add(codes)
            write_program_file(folder / "plan", [graph], [program])
            files = folder / "steps", folder / "results"
            finished = libraries.run(programs, "run", folder / "plan", family, *files)
            assert finished.returncode == 0, finished.stderr
            ends = np.cumsum([type.nbytes for type in types])[:-1]
            pieces = zip(np.split(np.fromfile(files[1], np.uint8), ends), types, strict=True)
            yield [piece.view(type.dtype.numpy).reshape(type.shape) for piece, type in pieces]


def test_bytes_and_halves_together(programs, tmp_path, device):
    """The halves are prepared on the device, which each rung must do with its own features."""
    draft = Draft()
    halves = ops.cast(ops.clamp(draft.const((1, 16, 32), "i8"), -2, 2), "f16")
    bytes = ops.matmul(draft.input((1, 128, 64), "i8"), draft.const((1, 64, 128), "i8"))
    graph = draft.graph([bytes, ops.matmul(draft.input((1, 32, 16), "f16"), halves)])
    inputs, families = [*draft.arrays.values()], ("nvidia", "cpu")
    results = [*results_of_each_plan(programs, tmp_path, graph, inputs, device, families)]
    assert len(results) >= 6
    np.testing.assert_equal(results, [evaluate(graph, inputs)] * len(results))


@pytest.mark.parametrize("family", FAMILIES)
def test_rungs_share_their_weights_and_none_is_needless(family):
    for dtype, most in {"f32": 1 + (family == "cpu"), "i8": 3}.items():
        draft = Draft()
        y = ops.matmul(draft.input((1, 256, 256), dtype), draft.const((1, 256, 256), dtype))
        made = [*filter(None, map(Rungs([draft.graph(y)]).program_for, ladder_of(family)))]
        uploads = (data for each in made for _, data in each.variants[0].uploads)
        assert len(made) <= most
        assert len({data.tobytes() for data in uploads if data.size > 1024}) == 1


def test_the_shared_networks(shared, programs, tmp_path, device, network):
    case = shared / "models" / network
    graph = tosaspv.fold(tosaspv.load(case / "model.tosa"))
    inputs = [np.load(path) for path in sorted(case.glob("input_*.npy"))]
    results = [*results_of_each_plan(programs, tmp_path, graph, inputs, device)]
    print(f"{network}: {len(results)} plans")
    assert results
    for outputs in results:
        assert_expected(outputs, case)
