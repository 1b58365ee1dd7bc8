"""What legalizing cost, in words, for a graph's notes."""

from collections import Counter
from collections.abc import Sequence

from tosaspv.ir import Graph
from tosaspv.passes.legalize.int_extensions import round_twice
from tosaspv.passes.legalize.legalizer import Legalized
from tosaspv.passes.worklist import constant_bytes
from tosaspv.support.wording import counted

_CHEAPER_ROUNDING = (
    "DOUBLE_ROUND is kept bit for bit, by about 4 operators for each RESCALE; "
    "--single-round (single_round=True) is cheaper, though results may change"
)


def cost_notes(legalized: Sequence[Legalized], before: Graph, after: Graph) -> list[str]:
    replaced = Counter(each.node.op.name for each in legalized)
    listed = ", ".join(f"{count:,} {name}" for name, count in replaced.most_common())
    cost = f"operators went from {len(before.nodes):,} to {len(after.nodes):,}"
    if (growth := constant_bytes(after.constants) - constant_bytes(before.constants)) > 0:
        cost += f", and constants grew by {counted(growth, 'byte')}"
    notes = [f"legalized {listed}: {cost}"]
    if any(round_twice in each.applied for each in legalized):
        notes.append(_CHEAPER_ROUNDING)
    return notes
