// For each pixel, the side that is brightest: 0 left, 1 right, 2 above, 3 below.
// It is written as an exporter would: an unknown batch, a separate PAD, and a CLAMP that does nothing.
func.func @main(%image: tensor<?x8x8x1xi8>) -> tensor<?x8x8xi32>
    attributes {tf.entry_function = {inputs = "image", outputs = "side"}} {
  %zero = "tosa.const"() <{values = dense<0> : tensor<1xi8>}> : () -> tensor<1xi8>
  %zero32 = "tosa.const"() <{values = dense<0> : tensor<1xi32>}> : () -> tensor<1xi32>
  %border = "tosa.const_shape"() <{values = dense<[0, 0, 1, 1, 1, 1, 0, 0]> : tensor<8xindex>}> : () -> !tosa.shape<8>
  %filters = "tosa.const"() <{values = dense<[
    [[[1], [0], [-1]], [[2], [0], [-2]], [[1], [0], [-1]]],
    [[[-1], [0], [1]], [[-2], [0], [2]], [[-1], [0], [1]]],
    [[[1], [2], [1]], [[0], [0], [0]], [[-1], [-2], [-1]]],
    [[[-1], [-2], [-1]], [[0], [0], [0]], [[1], [2], [1]]]
  ]> : tensor<4x3x3x1xi8>}> : () -> tensor<4x3x3x1xi8>
  %multiplier = "tosa.const"() <{values = dense<1073741824> : tensor<1xi32>}> : () -> tensor<1xi32>
  %shift = "tosa.const"() <{values = dense<33> : tensor<1xi8>}> : () -> tensor<1xi8>

  %padded = "tosa.pad"(%image, %border, %zero)
      : (tensor<?x8x8x1xi8>, !tosa.shape<8>, tensor<1xi8>) -> tensor<?x10x10x1xi8>
  %sums = "tosa.conv2d"(%padded, %filters, %zero32, %zero, %zero)
      <{acc_type = i32, dilation = array<i64: 1, 1>, pad = array<i64: 0, 0, 0, 0>, stride = array<i64: 1, 1>}>
      : (tensor<?x10x10x1xi8>, tensor<4x3x3x1xi8>, tensor<1xi32>, tensor<1xi8>, tensor<1xi8>) -> tensor<?x8x8x4xi32>
  %scores = "tosa.rescale"(%sums, %multiplier, %shift, %zero32, %zero)
      <{input_unsigned = false, output_unsigned = false, per_channel = false,
        rounding_mode = #tosa.rounding_mode<SINGLE_ROUND>, scale32 = true}>
      : (tensor<?x8x8x4xi32>, tensor<1xi32>, tensor<1xi8>, tensor<1xi32>, tensor<1xi8>) -> tensor<?x8x8x4xi8>
  %clamped = "tosa.clamp"(%scores) <{max_val = 127 : i8, min_val = -128 : i8}>
      : (tensor<?x8x8x4xi8>) -> tensor<?x8x8x4xi8>
  %side = "tosa.argmax"(%clamped) <{axis = 3 : i32}> : (tensor<?x8x8x4xi8>) -> tensor<?x8x8xi32>
  return %side : tensor<?x8x8xi32>
}
