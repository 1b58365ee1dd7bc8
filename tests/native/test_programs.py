"""The corpus of programs, through the Python executor and, from a file, through the C one."""

import functools

import numpy as np
import pytest
from support import libraries
from support.kernels import Draft
from support.programs import CORPUS, program_for, with_state, write_program_file

from tosaspv.ops.reference import evaluate
from tosaspv.runtime.vulkan.compute import ComputeExecutor


def steps_and_results(graphs):
    """Each variant runs twice, in turn. The results are all the outputs, and then the state."""
    draft, pairs, state = Draft(), graphs[0].interface.state, graphs[0].first_state()
    steps, results = [], []
    for number in [*range(len(graphs)), *reversed(range(len(graphs)))]:
        graph = graphs[number]
        given = {x.name: draft.data(x.shape, x.dtype) for x in graph.inputs if x.name not in state}
        inputs = [(given | state)[x.name] for x in graph.inputs]
        outputs = dict(zip(graph.outputs, evaluate(graph, inputs), strict=True))
        state = {input: outputs.pop(output) for output, input in pairs.items()}
        steps.append((number, [*given.values()]))
        results += outputs.values()
    return steps, [*results, *state.values()]


@functools.cache
def lowered(name, device):
    case = CORPUS[name]
    graphs, device = case.graphs(), device.as_family(case.family).masked(**case.limits)
    return graphs, program_for(graphs, device.profile), device


def in_c(programs, path, route, steps, expected, **layers):
    given = (bytes([number]) + b"".join(x.tobytes() for x in arrays) for number, arrays in steps)
    path.with_name("steps").write_bytes(b"".join(given))
    files = path.with_name("steps"), path.with_name("results")
    finished = libraries.run(programs, "run", path, route, *files, **layers)
    assert finished.returncode == 0, finished.stderr
    ends = np.cumsum([array.nbytes for array in expected])[:-1]
    pieces = zip(np.split(np.fromfile(files[1], np.uint8), ends), expected, strict=True)
    return [piece.view(like.dtype).reshape(like.shape) for piece, like in pieces]


@pytest.mark.parametrize("name", CORPUS)
def test_in_python(name, device):
    graphs, program, device = lowered(name, device)
    steps, expected = steps_and_results(graphs)
    results = []
    with ComputeExecutor(program.variants[0], device) as executor:
        for plan in program.variants[1:]:
            executor.add(plan)
        executor.set_state(dict(enumerate(graphs[0].first_state().values())))
        for number, inputs in steps:
            executor.switch_to(program.variants[number])
            results += executor.run(inputs)
        results += [kept.read() for kept in executor.copy_state()]
    np.testing.assert_equal(results, expected)


@pytest.mark.parametrize("name", CORPUS)
def test_in_c(name, device, programs, tmp_path):
    graphs, program, _ = lowered(name, device)
    steps, expected = steps_and_results(graphs)
    write_program_file(tmp_path / "a.program", graphs, [program])
    results = in_c(programs, tmp_path / "a.program", CORPUS[name].family, steps, expected)
    np.testing.assert_equal(results, expected)


def test_modules_with_state_from_a_file(programs, tmp_path):
    graphs, path = [with_state(2), with_state(40), with_state(1)], tmp_path / "a.program"
    steps, expected = steps_and_results(graphs)
    write_program_file(path, graphs, [], with_module=True)
    np.testing.assert_equal(in_c(programs, path, "graph", steps, expected, emulated=True), expected)


def test_the_corpus_has_what_its_names_say(device):
    program = {name: lowered(name, device)[1] for name in CORPUS}
    assert len(program["state"].constants) == len(program["state on a GPU"].constants) == 1
    assert len({each.scalars for each in program["scalars"].variants[1].dispatches}) == 6
    assert program["preparations"].constants[1].sources == program["preparations"].constants[:1]
    cuts = [sum(d.starts_submission for d in p.dispatches) for p in program["submissions"].variants]
    assert cuts[0] > 2 and cuts[1] == 0
    assert len(program["many buffers"].constants[0].buffer_sizes) > 1
