"""linalg's named convolutions, poolings and matrix products, as one table of layouts."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tosaspv.ops.wide.indexing_maps import Index, Indexing

_SPATIAL = "dhw"


class Named(NamedTuple):
    """Each layout has a letter for each axis.

    d, h and w are spatial: positions in the result, taps in the second operand, and both in the
    first. `reduction` is "product", "quantized", or a pooling's, such as "max_unsigned".
    """

    first: str
    second: str
    result: str
    reduction: str

    @property
    def spatial(self) -> list[str]:
        return [letter for letter in _SPATIAL if letter in self.result]

    def indexing(self, strides: Sequence[int], dilations: Sequence[int]) -> Indexing:
        steps = zip(self.spatial, strides, dilations, strict=True)
        windows = {axis: Index(((axis, stride), (f"k{axis}", gap))) for axis, stride, gap in steps}
        first = tuple(windows.get(axis, Index.of(axis)) for axis in self.first)
        second = tuple(Index.of(f"k{axis}" if axis in windows else axis) for axis in self.second)
        zero_points = ((), ()) if self.reduction == "quantized" else ()
        return Indexing((first, second, *zero_points), tuple(map(Index.of, self.result)))


_PRODUCTS = {
    "dot": "k,k,",
    "matvec": "mk,k,m",
    "vecmat": "k,kn,n",
    "matmul": "mk,kn,mn",
    "matmul_transpose_a": "km,kn,mn",
    "matmul_transpose_b": "mk,nk,mn",
    "batch_matvec": "bmk,bk,bm",
    "batch_vecmat": "bk,bkn,bn",
    "batch_matmul": "bmk,bkn,bmn",
    "batch_matmul_transpose_a": "bkm,bkn,bmn",
    "batch_matmul_transpose_b": "bmk,bnk,bmn",
    "batch_reduce_matmul": "bmk,bkn,mn",
    "mmt4d": "mkil,nkjl,mnij",
    "batch_mmt4d": "bmkil,bnkjl,bmnij",
    "contract": ",,",  # Its indexing_maps say it all.
    "conv_1d": "w,w,w",
    "conv_2d": "hw,hw,hw",
    "conv_3d": "dhw,dhw,dhw",
    "conv_1d_nwc_wcf": "nwc,wcf,nwf",
    "conv_1d_ncw_fcw": "ncw,fcw,nfw",
    "conv_2d_nhwc_hwcf": "nhwc,hwcf,nhwf",
    "conv_2d_nhwc_fhwc": "nhwc,fhwc,nhwf",
    "conv_2d_nchw_fchw": "nchw,fchw,nfhw",
    "conv_2d_ngchw_fgchw": "ngchw,fgchw,ngfhw",
    "conv_2d_ngchw_gfchw": "ngchw,gfchw,ngfhw",
    "conv_2d_nhwgc_gfhwc": "nhwgc,gfhwc,nhwgf",
    "conv_3d_ndhwc_dhwcf": "ndhwc,dhwcf,ndhwf",
    "conv_3d_ncdhw_fcdhw": "ncdhw,fcdhw,nfdhw",
    "depthwise_conv_1d_nwc_wc": "nwc,wc,nwc",
    "depthwise_conv_1d_ncw_cw": "ncw,cw,ncw",
    "depthwise_conv_1d_nwc_wcm": "nwc,wcm,nwcm",
    "depthwise_conv_2d_nhwc_hwc": "nhwc,hwc,nhwc",
    "depthwise_conv_2d_nchw_chw": "nchw,chw,nchw",
    "depthwise_conv_2d_nhwc_hwcm": "nhwc,hwcm,nhwcm",
    "depthwise_conv_3d_ndhwc_dhwc": "ndhwc,dhwc,ndhwc",
    "depthwise_conv_3d_ncdhw_cdhw": "ncdhw,cdhw,ncdhw",
    "depthwise_conv_3d_ndhwc_dhwcm": "ndhwc,dhwcm,ndhwcm",
}
_QUANTIZED = (
    *("quantized_matmul", "quantized_batch_matmul"),
    *("conv_2d_nhwc_hwcf_q", "conv_2d_nhwc_fhwc_q", "conv_2d_nchw_fchw_q"),
    *("conv_2d_ngchw_gfchw_q", "conv_2d_nhwgc_gfhwc_q", "conv_3d_ndhwc_dhwcf_q"),
    *("depthwise_conv_2d_nhwc_hwc_q", "depthwise_conv_2d_nhwc_hwcm_q"),
)
_POOLINGS = {
    "nwc": "sum max min max_unsigned min_unsigned",
    "nhwc": "sum max min max_unsigned min_unsigned",
    "ndhwc": "sum max min",
    "ncw": "sum max",
    "nchw": "sum max",
}


def _table() -> Mapping[str, Named]:
    table = {}
    for name, layouts in _PRODUCTS.items():
        first, second, result = layouts.split(",")
        table[name] = Named(first, second, result, "product")
    for name in _QUANTIZED:
        plain = table[name.removeprefix("quantized_").removesuffix("_q")]
        table[name] = plain._replace(reduction="quantized")
    for layout, reductions in _POOLINGS.items():
        window = "".join(axis for axis in layout if axis in _SPATIAL)
        for reduction in reductions.split():
            table[f"pooling_{layout}_{reduction}"] = Named(layout, window, layout, reduction)
    return {f"linalg.{name}": named for name, named in table.items()}


NAMED = _table()
