"""Folded equals unfolded, whose references share no code with the rules."""

import pytest
from support.wide_graphs import Case, random_extraction, random_window

from tosaspv import Session


@pytest.mark.parametrize("generate", [random_window, random_extraction])
def test_on_numpy(generate):
    for seed in range(300):
        case = Case(seed)
        case.folded(generate(case))


@pytest.mark.parametrize("generate", [random_window, random_extraction])
def test_on_compute(generate, device):
    def run(graph, arrays):
        with Session(graph, "compute", fold=False, device=device) as session:
            return session.run(arrays).values()

    for seed in range(15):
        case = Case(seed)
        case.folded(generate(case), run)
