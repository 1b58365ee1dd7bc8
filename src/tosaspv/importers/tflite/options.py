"""The options of TFLite's operators.

Each class lists the fields of a table in the schema, in order, and has that table's name. Any
other field, and one that is `Unread`, is refused unless it has its default.

Some fields need no translation. Counts, types and `diagonal_recurrent_tensors` repeat what the
tensors say, and `asymmetric_quantize_inputs` serves LiteRT's quantizing of floats as it runs.
"""

import enum
from typing import Any, NamedTuple, NewType, TypeVar

import numpy as np

from tosaspv.importers.unread import require_defaults
from tosaspv.ir import Ints
from tosaspv.support.flatbuffer_tables import Damage, Table

Options = TypeVar("Options", bound=tuple[Any, ...])
Byte = NewType("Byte", int)
Unread = NewType("Unread", int)
"""A byte that no translation reads."""
_ZERO, _UNSET = Byte(0), Unread(0)


class Padding(enum.Enum):
    SAME, VALID = range(2)


class Activation(enum.Enum):
    NONE, RELU, RELU_N1_TO_1, RELU6, TANH, SIGN_BIT = range(6)


def read_options(kind: type[Options], table: Table | None) -> Options:
    """Without a table, every field has its default."""
    if table is None:
        return kind()
    fields = zip(kind.__annotations__.values(), kind(), strict=True)
    return kind(*(_field(table, number, *field) for number, field in enumerate(fields)))


def require_all_read(code: int, table: Table | None) -> None:
    """`code` is the table's number in the schema's unions. A writer leaves defaults out."""
    if table is None:
        return
    kind = TABLES.get(code)
    fields = kind.__annotations__ if kind else {}
    numbered = enumerate(fields.items())
    stated: dict[str, object] = {
        name: table.byte(number) for number, (name, type) in numbered if type is Unread
    }
    defaults = dict.fromkeys(stated, 0)
    if (count := table.field_count()) > len(fields):
        stated[f"number {count - 1}"] = ...
    require_defaults(stated, (), defaults, "option")


def _field(table: Table, number: int, kind: Any, default: Any) -> Any:
    if kind is int:
        return table.int32(number, default)
    if kind is float:
        return table.float32(number)
    if kind is bool:
        return bool(table.byte(number, default))
    if kind in (Byte, Unread):
        return table.byte(number)
    if kind == Ints:
        return table.int32s(number)
    if kind is str:
        return table.string(number)
    if kind == tuple[float, ...]:
        return tuple(np.frombuffer(table.bytes(number, 4), np.float32).tolist())
    try:
        return kind(table.byte(number))
    except ValueError as error:
        raise Damage(str(error)) from None


class Add(NamedTuple):
    fused_activation_function: Activation = Activation.NONE
    pot_scale_int16: bool = True


class Mul(NamedTuple):
    fused_activation_function: Activation = Activation.NONE


class Concatenation(NamedTuple):
    axis: int = 0
    fused_activation_function: Activation = Activation.NONE


class Conv2D(NamedTuple):
    padding: Padding = Padding.SAME
    stride_w: int = 0
    stride_h: int = 0
    fused_activation_function: Activation = Activation.NONE
    dilation_w_factor: int = 1
    dilation_h_factor: int = 1
    quantized_bias_type: Byte = _ZERO


class DepthwiseConv2D(NamedTuple):
    padding: Padding = Padding.SAME
    stride_w: int = 0
    stride_h: int = 0
    depth_multiplier: int = 0
    fused_activation_function: Activation = Activation.NONE
    dilation_w_factor: int = 1
    dilation_h_factor: int = 1


class Conv3D(NamedTuple):
    padding: Padding = Padding.SAME
    stride_d: int = 0
    stride_w: int = 0
    stride_h: int = 0
    fused_activation_function: Activation = Activation.NONE
    dilation_d_factor: int = 1
    dilation_w_factor: int = 1
    dilation_h_factor: int = 1


class TransposeConv(NamedTuple):
    padding: Padding = Padding.SAME
    stride_w: int = 0
    stride_h: int = 0
    fused_activation_function: Activation = Activation.NONE
    quantized_bias_type: Byte = _ZERO


class Pool2D(NamedTuple):
    padding: Padding = Padding.SAME
    stride_w: int = 0
    stride_h: int = 0
    filter_width: int = 0
    filter_height: int = 0
    fused_activation_function: Activation = Activation.NONE


class FullyConnected(NamedTuple):
    fused_activation_function: Activation = Activation.NONE
    weights_format: Unread = _UNSET
    keep_num_dims: bool = False
    asymmetric_quantize_inputs: bool = False
    quantized_bias_type: Byte = _ZERO
    """Its sums are exact in either type."""


class BatchMatMul(NamedTuple):
    adj_x: bool = False
    adj_y: bool = False
    asymmetric_quantize_inputs: bool = False


class Softmax(NamedTuple):
    beta: float = 0.0


class LeakyRelu(NamedTuple):
    alpha: float = 0.0


class Gelu(NamedTuple):
    approximate: bool = False


class LocalResponseNormalization(NamedTuple):
    radius: int = 0
    bias: float = 0.0
    alpha: float = 0.0
    beta: float = 0.0


class L2Norm(NamedTuple):
    fused_activation_function: Unread = _UNSET


class Cast(NamedTuple):
    in_data_type: Byte = _ZERO
    out_data_type: Byte = _ZERO


class ArgMax(NamedTuple):
    output_type: Byte = _ZERO


class Split(NamedTuple):
    num_splits: int = 0


class SparseToDense(NamedTuple):
    validate_indices: bool = False
    """LiteRT does not read it either."""


class FakeQuant(NamedTuple):
    min: float = 0.0
    max: float = 0.0
    num_bits: int = 0
    narrow_range: bool = False


class Bucketize(NamedTuple):
    boundaries: tuple[float, ...] = ()


class ResizeBilinear(NamedTuple):
    new_height: int = 0
    new_width: int = 0
    align_corners: bool = False
    half_pixel_centers: bool = False


class ResizeNearestNeighbor(NamedTuple):
    align_corners: bool = False
    half_pixel_centers: bool = False


class Reducer(NamedTuple):
    keep_dims: bool = False


class Cumsum(NamedTuple):
    exclusive: bool = False
    reverse: bool = False


class Reshape(NamedTuple):
    new_shape: Ints = ()


class Squeeze(NamedTuple):
    squeeze_dims: Ints = ()


class Pack(NamedTuple):
    values_count: int = 0
    axis: int = 0


class SpaceToDepth(NamedTuple):
    block_size: int = 0


class StridedSlice(NamedTuple):
    begin_mask: int = 0
    end_mask: int = 0
    ellipsis_mask: int = 0
    new_axis_mask: int = 0
    shrink_axis_mask: int = 0
    offset: bool = False


class MirrorPad(NamedTuple):
    mode: bool = False


class Gather(NamedTuple):
    axis: int = 0
    batch_dims: int = 0


class OneHot(NamedTuple):
    axis: int = 0


class ReverseSequence(NamedTuple):
    seq_dim: int = 0
    batch_dim: int = 0


class SVDF(NamedTuple):
    rank: int = 0
    fused_activation_function: Activation = Activation.NONE
    asymmetric_quantize_inputs: bool = False


class RNN(NamedTuple):
    fused_activation_function: Activation = Activation.NONE
    asymmetric_quantize_inputs: bool = False


class SequenceRNN(NamedTuple):
    time_major: bool = False
    fused_activation_function: Activation = Activation.NONE
    asymmetric_quantize_inputs: bool = False


class BidirectionalSequenceRNN(NamedTuple):
    time_major: bool = False
    fused_activation_function: Activation = Activation.NONE
    merge_outputs: bool = False
    asymmetric_quantize_inputs: bool = False


class LSTM(NamedTuple):
    fused_activation_function: Activation = Activation.NONE
    cell_clip: float = 0.0
    proj_clip: float = 0.0
    kernel_type: Unread = _UNSET
    asymmetric_quantize_inputs: bool = False


class UnidirectionalSequenceLSTM(NamedTuple):
    fused_activation_function: Activation = Activation.NONE
    cell_clip: float = 0.0
    proj_clip: float = 0.0
    time_major: bool = False
    asymmetric_quantize_inputs: bool = False
    diagonal_recurrent_tensors: bool = False


class BidirectionalSequenceLSTM(NamedTuple):
    fused_activation_function: Activation = Activation.NONE
    cell_clip: float = 0.0
    proj_clip: float = 0.0
    merge_outputs: bool = False
    time_major: bool = True
    asymmetric_quantize_inputs: bool = False


class VarHandle(NamedTuple):
    container: str = ""
    shared_name: str = ""


class CallOnce(NamedTuple):
    init_subgraph_index: int = 0


class If(NamedTuple):
    then_subgraph_index: int = 0
    else_subgraph_index: int = 0


class While(NamedTuple):
    cond_subgraph_index: int = 0
    body_subgraph_index: int = 0


class StableHLOComposite(NamedTuple):
    name: str = ""
    decomposition_subgraph_index: int = 0
    composite_attributes: str = ""
    """These three serve a kernel that stands in for the decomposition."""
    composite_attributes_format: Byte = _ZERO
    version: int = 0


NEWER = 256
"""It is added to a number in the schema's second union."""

# fmt: off
TABLES: dict[int, type[tuple[Any, ...]]] = {
    1: Conv2D, 2: DepthwiseConv2D, 5: Pool2D, 6: SVDF, 7: RNN, 8: FullyConnected, 9: Softmax,
    10: Concatenation, 11: Add, 12: L2Norm, 13: LocalResponseNormalization, 14: LSTM,
    15: ResizeBilinear, 17: Reshape, 19: SpaceToDepth, 21: Mul, 23: Gather, 27: Reducer, 28: Add,
    29: Mul, 30: Squeeze, 31: SequenceRNN, 32: StridedSlice, 35: Split, 37: Cast, 40: ArgMax,
    49: TransposeConv, 50: SparseToDense, 55: ArgMax, 57: ArgMax, 58: FakeQuant, 59: Pack,
    61: OneHot, 64: Pack, 69: BidirectionalSequenceLSTM, 70: BidirectionalSequenceRNN,
    71: UnidirectionalSequenceLSTM, 74: ResizeNearestNeighbor, 75: LeakyRelu, 77: MirrorPad,
    79: Split, 87: ReverseSequence, 92: If, 93: While, 94: SpaceToDepth, 101: BatchMatMul,
    102: Cumsum, 103: CallOnce, 106: Conv3D, 111: VarHandle, 115: Bucketize, 116: Gelu,
    NEWER + 21: StableHLOComposite,
}
# fmt: on
"""By their numbers in the schema's unions. Tables that are laid out alike share a class."""
