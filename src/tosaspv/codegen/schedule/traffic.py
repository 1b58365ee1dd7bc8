"""The bytes that a kernel reads and writes, each counted once however often it is loaded."""

import math

from tosaspv import ops
from tosaspv.codegen.fuse.groups import Group
from tosaspv.codegen.kernel.group_kernel import LOOSE, RESULT, TABLES, Stage
from tosaspv.codegen.kernel.tensor_access import is_table
from tosaspv.ir import Value


def bytes_moved(group: Group, stage: Stage) -> int:
    total = 0
    for key, _, _ in stage.buffers:
        if key == RESULT:
            total += _written(group)
        elif key == LOOSE:
            total += 4 * group.root.type.size
        elif key == TABLES:
            total += sum(value.type.nbytes for value in group.stored if is_table(value))
        else:
            total += _read(group, group.stored[key])
    return total


def _written(group: Group) -> int:
    root, site, last = group.root, group.site, group.nodes[0]
    if last.op is ops.scatter and site.overwrites:
        return last.inputs[2].type.nbytes
    frame = site.frames.get(root)
    elements = root.type.size * (len(frame.copies()) if frame else 1)
    if site.margins:
        elements += math.prod(site.margins.frame.whole) - math.prod(site.margins.frame.shape)
    return elements * root.dtype.numpy.itemsize


def _read(group: Group, stored: Value) -> int:
    """Of a tensor from which only SLICEs and GATHERs take, as much as they give."""
    names, taken = {stored}, 0
    for node in reversed(group.nodes):
        for number, operand in enumerate(node.inputs):
            if operand in names and node.op is ops.reshape:
                names.add(node.output)
            elif operand in names:
                takes_a_part = number == 0 and node.op in (ops.slice, ops.gather)
                taken += (node.output if takes_a_part else stored).type.nbytes
    return stored.type.nbytes if group.root in names else min(taken, stored.type.nbytes)
