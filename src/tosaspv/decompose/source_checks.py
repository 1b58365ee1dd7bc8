"""What a reader leaves to the end: the checks of 64-bit types, and the guards of branches."""

from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from tosaspv.decompose.guards import with_branches_guarded
from tosaspv.decompose.math.float64 import FITS_FLOAT32, with_float64_checked
from tosaspv.decompose.math.int64 import FITS_INT32, with_int64_checked
from tosaspv.ir import Graph
from tosaspv.ir.resizable import resizable_like
from tosaspv.ops.declaration import current_location, located_at

_REQUIREMENTS = {np.dtype(np.int64): FITS_INT32, np.dtype(np.float64): FITS_FLOAT32}


def computing_in(element: np.dtype[Any] | None) -> AbstractContextManager[None]:
    """Note in the nodes of this block the type in which their source operator computes.

    It changes nothing of what the block builds, and matters only for int64 and float64.
    """
    requirement = None if element is None else _REQUIREMENTS.get(element)
    return located_at(current_location()._replace(requirement=requirement))


def with_source_checks(graph: Graph) -> Graph:
    """A reader's valid graph, made to fail where it cannot give what its source would.

    Doing this again changes nothing.
    """
    checked = with_branches_guarded(with_float64_checked(with_int64_checked(graph)))
    return graph if checked is graph else resizable_like(graph, checked, with_source_checks)
