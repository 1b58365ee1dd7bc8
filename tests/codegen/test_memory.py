import itertools

from hypothesis import given, settings
from hypothesis import strategies as st

from tosaspv.codegen.schedule.placement import Lifetime, barriers, place
from tosaspv.program.plan import Argument, Region

lifetimes = st.lists(
    st.builds(
        lambda size, first, length: Lifetime(size, first, first + length),
        st.integers(1, 300),
        st.integers(0, 20),
        st.integers(0, 6),
    ),
    max_size=30,
)


def bytes_of(region):
    return {(region.buffer, region.offset + step) for step in range(region.size)}


@settings(derandomize=True, database=None, deadline=None)
@given(lifetimes, st.sampled_from([1, 16, 64]), st.sampled_from([320, 1024, 10**6]))
def test_tensors_alive_together_never_overlap(lifetimes, alignment, capacity):
    regions, sizes = place(lifetimes, alignment, capacity)
    assert all(size <= capacity for size in sizes)
    for lifetime, region in zip(lifetimes, regions, strict=True):
        assert (region.size, region.offset % alignment) == (lifetime.size, 0)
        assert region.offset + region.size <= sizes[region.buffer]
    for (a, here), (b, there) in itertools.combinations(zip(lifetimes, regions, strict=True), 2):
        if a.first <= b.last and b.first <= a.last:
            assert not bytes_of(here) & bytes_of(there)


def test_a_chain_needs_room_for_two():
    _, sizes = place([Lifetime(64, step, step + 1) for step in range(100)], 16, 1024)
    assert sizes == [128]


def test_a_dispatch_waits_only_for_a_hazard():
    a, b, c, d = (Region(0, 32 * number, 32) for number in range(4))
    moves = [(a, b), (a, c), (b, d), (c, b), (c, d), (a, d)]
    dispatches = [(Argument(read, False), Argument(written, True)) for read, written in moves]
    assert list(barriers(dispatches)) == [False, False, True, True, False, True]
