"""A tensor's `data`, which `torch.export` does not trace, and whose assignment it drops."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch

from tosaspv.ir import UnsupportedError

_DATA: Any = torch.Tensor.data
_GET, _SET = _DATA.__get__, _DATA.__set__


class TracingData(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    def __torch_function__(
        self,
        function: Any,
        types: Any,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        if function == _GET:
            return args[0].detach()
        if function != _SET:
            return function(*args, **(kwargs or {}))
        if _place_of(args[0]) != _place_of(args[1]):
            raise UnsupportedError(
                "forward assigns a tensor's data, which PyTorch leaves out of its trace",
                remedy="write x.data.copy_(y) in place of x.data = y",
            )
        return None


def _place_of(x: Any) -> tuple[Any, ...]:
    return x.untyped_storage(), x.storage_offset(), x.shape, x.stride(), x.dtype
