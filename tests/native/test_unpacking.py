"""The C runtime gets back exactly what the weights file was given, or refuses."""

import io
from pathlib import Path

import numpy as np
import pytest
from support import libraries
from support.programs import program_for, with_state

from tosaspv.native.compact_code import compacted
from tosaspv.native.graph_route import module_of
from tosaspv.native.weights_file import Weights
from tosaspv.program.device_profile import FAMILIES
from tosaspv.spirv import Op

DAMAGED = "the weights are damaged, or another model's"


@pytest.fixture(scope="module")
def unpacked(pair, build, tmp_path_factory):
    """What the runtime makes of each (content, count), or None where it refuses."""
    program = build(pair[0], main=Path(__file__).with_name("unpacking.c"))

    def results(kind, jobs):
        folder = tmp_path_factory.mktemp(kind)
        words = []
        for number, (content, count) in enumerate(jobs):
            (folder / str(number)).write_bytes(content)
            words += [folder / str(number), count]
        finished = libraries.run(program, kind, *words, validated=False)
        said = finished.stdout.splitlines()
        assert finished.returncode == 0 and len(said) == len(jobs) and {*said} <= {"whole", DAMAGED}
        return [
            (folder / f"{number}.out").read_bytes() if line == "whole" else None
            for number, line in enumerate(said)
        ]

    return results


@pytest.fixture(scope="module")
def modules():
    graphs = [with_state(2)]
    plans = [program_for(graphs, profile).variants[0] for profile in FAMILIES.values()]
    return [module_of(graphs[0]).code, *{run.code for plan in plans for run in plan.dispatches}]


def arbitrary_module(rng):
    """Only the lengths, and the ids of the constants, mean anything."""
    bound = int(rng.choice([20, 300, 70_000]))
    words = [0x07230203, 0x10300, int(rng.integers(2**32)), bound, 0]
    for _ in range(rng.integers(1, 200)):
        count = rng.integers(12)
        operands = rng.integers(rng.choice([16, bound, bound + 9, 2**32], count)).tolist()
        opcode = int(rng.choice([Op.Constant, Op.FAdd, 4456, 65_535]))
        if opcode == Op.Constant:
            operands = [1, int(rng.integers(1, bound)), *operands]
        words += [(len(operands) + 1) << 16 | opcode, *operands]
    return np.array(words, "<u4").tobytes()


def repetitive_bytes(rng, size):
    """Noise, and copies of every length from near, far and recent distances."""
    data, distances = bytearray(rng.bytes(1)), [1]
    while len(data) < size:
        if rng.random() < 0.4:
            distances.append(1 + int(len(data) ** rng.random()) % len(data))
        distance, length = rng.choice(distances[-5:]), int(400 ** rng.random())
        data += (
            (data[-distance:] * length)[:length] if distance < 400 else data[-distance:][:length]
        )
        data += rng.bytes(rng.integers(3))
    return bytes(data[:size])


def stream_of(data):
    weights, file = Weights(packs_constants=True), io.BytesIO()
    for start in range(0, len(data), 2**14):
        assert weights.add(data[start : start + 2**14]).is_archived
    weights.write(file)
    weights.close()
    return file.getvalue()


def spoilt(rng, content):
    data = bytearray(content)
    data[rng.integers(len(data))] = rng.integers(256)
    return data


def test_code_is_restored(unpacked, modules):
    rng = np.random.default_rng(0)
    codes = [*modules, *(arbitrary_module(rng) for _ in range(100))]
    assert unpacked("code", [(compacted(code), 0) for code in codes]) == codes


def test_an_archive_gives_any_count_of_its_first_bytes(unpacked):
    rng = np.random.default_rng(0)
    contents = [repetitive_bytes(rng, size) for size in (1, 17, 5000, 300_000)] + [rng.bytes(9000)]
    jobs = [(data, count) for data in contents for count in (len(data), len(data) // 3, 1)]
    found = unpacked("archive", [(stream_of(data), count) for data, count in jobs])
    assert found == [data[:count] for data, count in jobs]


def test_what_is_cut_short_is_refused(unpacked, modules):
    code, stream = compacted(modules[1]), stream_of(np.random.default_rng(0).bytes(320))
    assert not any(unpacked("code", [(code[:size], 0) for size in range(1, len(code), 11)]))
    jobs = [(stream[:size], 320) for size in range(1, 320, 7)]
    assert not any(unpacked("archive", [*jobs, (stream, 321)]))


def test_damage_stays_within_memory(unpacked, modules):
    rng = np.random.default_rng(0)
    code, stream = compacted(modules[1]), stream_of(repetitive_bytes(rng, 5000))
    assert None in unpacked("code", [(spoilt(rng, code), 0) for _ in range(300)])
    assert None in unpacked("archive", [(spoilt(rng, stream), 5000) for _ in range(300)])
