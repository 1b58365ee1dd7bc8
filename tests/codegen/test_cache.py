from concurrent.futures import ThreadPoolExecutor

import pytest

from tosaspv import ops
from tosaspv.codegen import lower
from tosaspv.codegen.strategies.pointwise import Pointwise
from tosaspv.program.device_profile import DeviceProfile


@pytest.fixture
def generated(monkeypatch):
    """The groups for which a kernel has been generated."""
    groups, generate = [], Pointwise.generate
    monkeypatch.setattr(Pointwise, "generate", lambda *a: groups.append(a[1]) or generate(*a))
    return groups


def dispatches(draft, output, folder, **device):
    return lower(draft.graph(output), DeviceProfile(**device), cache=folder).dispatches


def test_a_kernel_is_generated_once_for_a_device(draft, tmp_path, generated):
    y = ops.exp(draft.input((8,), "f32"))
    assert dispatches(draft, y, tmp_path) == dispatches(draft, y, tmp_path)
    assert len(generated) == 1
    dispatches(draft, y, tmp_path, family="cpu")
    assert len(generated) == 2


def test_kernels_that_differ_only_in_constants_give_their_own_results(draft, device, tmp_path):
    x = draft.input((8,), "i32")
    for addend in (1, 2, draft.const((8,), "i32"), draft.const((8,), "i32"), x):
        draft.check(ops.add(x, addend), device, lambda *a: lower(*a, cache=tmp_path))


@pytest.mark.parametrize(
    "damage", [lambda b: b"", lambda b: b[:-9], lambda b: b[:99] + b"A" + b[99:]]
)
def test_a_damaged_entry_is_rebuilt(draft, tmp_path, generated, damage):
    y = ops.exp(draft.input((8,), "f32"))
    first = dispatches(draft, y, tmp_path)
    [entry] = tmp_path.iterdir()
    whole = entry.read_bytes()
    entry.write_bytes(damage(whole))
    assert dispatches(draft, y, tmp_path) == first
    assert (len(generated), entry.read_bytes()) == (2, whole)


def test_an_unwritable_folder_costs_only_time(draft, tmp_path):
    (tmp_path / "file").touch()
    y = ops.exp(draft.input((8,), "f32"))
    assert dispatches(draft, y, tmp_path / "file" / "cache") == dispatches(draft, y, None)


def test_writers_can_race(draft, tmp_path):
    y = ops.tanh(draft.input((8,), "f32"))
    with ThreadPoolExecutor(8) as pool:
        results = set(pool.map(lambda _: dispatches(draft, y, tmp_path), range(16)))
    assert (len(results), len(list(tmp_path.iterdir()))) == (1, 1)
