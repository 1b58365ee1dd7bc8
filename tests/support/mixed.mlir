// One of each kind of attribute, operand and constant.
module {
  func.func @main(%image: tensor<2x4x4x1xi8>, %wave: tensor<1x2x2xf32>) -> (tensor<2x8xi8>, tensor<1x2x2xf32>, tensor<1x2xi32>) {
    %w = "tosa.const"() <{values = dense<[[[[1], [-2]], [[3], [-7]]], [[[7], [0]], [[-1], [2]]]]> : tensor<2x2x2x1xi4>}> : () -> tensor<2x2x2x1xi4>
    %wzp = "tosa.const"() <{values = dense<0> : tensor<1xi4>}> : () -> tensor<1xi4>
    %bias = "tosa.const"() <{values = dense<"0x0A000000F6FFFFFF"> : tensor<2xi32>}> : () -> tensor<2xi32>
    %zp = "tosa.const"() <{values = dense<-3> : tensor<1xi8>}> : () -> tensor<1xi8>
    %zero = "tosa.const"() <{values = dense<0> : tensor<1xi32>}> : () -> tensor<1xi32>
    %scale = "tosa.const"() <{values = dense<1073741824> : tensor<1xi32>}> : () -> tensor<1xi32>
    %shift = "tosa.const"() <{values = dense<33> : tensor<1xi8>}> : () -> tensor<1xi8>
    %flat = "tosa.const_shape"() <{values = dense<[2, 8]> : tensor<2xindex>}> : () -> !tosa.shape<2>
    %0 = "tosa.conv2d"(%image, %w, %bias, %zp, %wzp) <{acc_type = i32, dilation = array<i64: 1, 1>, local_bound = true, pad = array<i64: 0, 0, 0, 0>, stride = array<i64: 2, 2>}> : (tensor<2x4x4x1xi8>, tensor<2x2x2x1xi4>, tensor<2xi32>, tensor<1xi8>, tensor<1xi4>) -> tensor<2x2x2x2xi32>
    %1 = "tosa.rescale"(%0, %scale, %shift, %zero, %zp) <{input_unsigned = false, output_unsigned = false, per_channel = false, rounding_mode = #tosa.rounding_mode<DOUBLE_ROUND>, scale32 = true}> : (tensor<2x2x2x2xi32>, tensor<1xi32>, tensor<1xi8>, tensor<1xi32>, tensor<1xi8>) -> tensor<2x2x2x2xi8>
    %2 = "tosa.clamp"(%1) <{max_val = 100 : i8, min_val = -90 : i8}> : (tensor<2x2x2x2xi8>) -> tensor<2x2x2x2xi8>
    %3 = "tosa.reshape"(%2, %flat) : (tensor<2x2x2x2xi8>, !tosa.shape<2>) -> tensor<2x8xi8>
    %re, %im = "tosa.rfft2d"(%wave) : (tensor<1x2x2xf32>) -> (tensor<1x2x2xf32>, tensor<1x2x2xf32>)
    %mask = "tosa.const"() <{values = dense<[[[true, false]]]> : tensor<1x1x2xi1>}> : () -> tensor<1x1x2xi1>
    %4 = "tosa.select"(%mask, %re, %im) : (tensor<1x1x2xi1>, tensor<1x2x2xf32>, tensor<1x2x2xf32>) -> tensor<1x2x2xf32>
    %5 = "tosa.clamp"(%4) <{max_val = 0x7F800000 : f32, min_val = -1.5 : f32, nan_mode = #tosa.nan_mode<IGNORE>}> : (tensor<1x2x2xf32>) -> tensor<1x2x2xf32>
    %6 = "tosa.argmax"(%5) <{axis = 2 : i32}> : (tensor<1x2x2xf32>) -> tensor<1x2xi32>
    return %3, %5, %6 : tensor<2x8xi8>, tensor<1x2x2xf32>, tensor<1x2xi32>
  }
}
