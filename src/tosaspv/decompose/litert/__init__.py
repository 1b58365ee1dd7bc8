"""The integer arithmetic of LiteRT's reference kernels, bit for bit.

Where a kernel works out a table or a multiplier in f32, so does this package. LiteRT 2.4 is the
measure: earlier versions derive more multipliers in f32, which moves a rare result by 1.
"""
