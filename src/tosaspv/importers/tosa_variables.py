"""TOSA's variables. A module has no instruction for them, so they become a graph's state."""

from typing import NamedTuple

import numpy as np

from tosaspv.ir import Array, Constant, Location, TensorType, UnsupportedError
from tosaspv.ir.input_shapes import Declared
from tosaspv.support.limits import MAX_TENSOR_BYTES


class Variable(NamedTuple):
    name: str
    type: Declared
    first: Array | None
    """None leaves it undefined, for which zeros stand."""
    is_written: bool
    """One that is only read is a constant."""

    def checked(self, location: Location) -> "Variable":
        type = TensorType(self.type.dtype, self.type.shape or ())
        if not self.type.is_static or not 0 < type.nbytes <= MAX_TENSOR_BYTES:
            wanted = f"a known shape, and from 1 to {MAX_TENSOR_BYTES:,} bytes"
            raise UnsupportedError(
                f"{location}: variable {self.name!r} is {self.type}, but must have {wanted}"
            )
        return self

    @property
    def constant(self) -> Constant:
        type = TensorType(self.type.dtype, self.type.shape or ())
        data = np.zeros((), type.dtype.numpy) if self.first is None else self.first
        return Constant(type, np.broadcast_to(data, type.shape), self.name)
