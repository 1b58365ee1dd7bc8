"""A stand-in for a result that an operator gives only for its backward pass.

A decomposition need not get such a result right. The stand-in is dropped if nothing uses it, and is
refused if anything does.
"""

from typing import Any, NoReturn

import torch

from tosaspv.importers.pytorch.aten_table import Nature, translates
from tosaspv.importers.pytorch.torch_tensors import TorchTensor
from tosaspv.ir import UnsupportedError


@translates("tosaspv.training_result", Nature.NEVER_EVALUATED)
def _refuse(_like: TorchTensor, operator: str) -> NoReturn:
    raise UnsupportedError(f"only the first result of {operator} can be used")


def _shaped(like: Any, _operator: str) -> Any:
    return torch.empty_like(like)


_stand_in = torch.library.custom_op(
    "tosaspv::training_result", _refuse, mutates_args=(), schema="(Tensor x, str name) -> Tensor"
)
_stand_in.register_fake(_shaped)


def training_result(like: Any, operator: str) -> Any:
    # PyTorch would run it while tracing if its operand were a small constant.
    return _stand_in(torch.empty(like.shape, dtype=like.dtype), operator)
