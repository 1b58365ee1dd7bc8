"""One operator for a whole recurrent layer, so that `torch.export` does not step through it.

Stepping is slow, and would fix the length of the sequence.
"""

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any

import torch

_LAYERS = {
    torch.lstm: "lstm",
    torch.gru: "gru",
    torch.rnn_tanh: "rnn_tanh",
    torch.rnn_relu: "rnn_relu",
}
_SCHEMA = (
    "(str kind, Tensor x, Tensor[] state, Tensor[] parameters, bool has_biases, int layers, "
    "float dropout, bool training, bool is_bidirectional, bool is_batch_first) -> Tensor[]"
)


def _computed(kind: str, x: Any, state: Sequence[Any], *others: Any) -> list[Any]:
    results = getattr(torch, kind)(x, state if kind == "lstm" else state[0], *others)
    return [each.contiguous() for each in results]


def _shaped(_kind: str, x: Any, state: Sequence[Any], *others: Any) -> list[Any]:
    width = state[0].shape[-1] * (2 if others[-2] else 1)
    return [x.new_empty(*x.shape[:2], width), *(each.new_empty(each.shape) for each in state)]


_recurrence = torch.library.custom_op(
    "tosaspv::recurrence", _computed, mutates_args=(), schema=_SCHEMA
)
_recurrence.register_fake(_shaped)


def whole_recurrences(module: Any) -> Any:
    """A context in which to export. It sees every operator, so few modules should pay for it."""
    has_any = any(isinstance(part, torch.nn.RNNBase) for part in module.modules())
    return _WholeRecurrences() if has_any else contextlib.nullcontext()


class _WholeRecurrences(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    def __torch_function__(
        self,
        function: Any,
        types: Any,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        # A packed sequence has a list where a padded one has `has_biases`.
        if function in _LAYERS and not kwargs and isinstance(args[3], bool):
            x, state, *others = args
            states = [state] if torch.is_tensor(state) else [*state]
            return tuple(torch.ops.tosaspv.recurrence(_LAYERS[function], x, states, *others))
        return function(*args, **(kwargs or {}))
