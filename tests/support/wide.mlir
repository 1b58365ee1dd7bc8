// Each kind of linalg, tensor and arith syntax once, for the reader's tests and for fuzzing.
#every = affine_map<(a, b) -> (a, b)>
#columns = affine_map<(a, b) -> (b)>
func.func @main(%image: tensor<1x5x5x2xi8>, %table: tensor<6x4xf32>, %at: index, %rows: i64, %zp: i32)
    -> (tensor<9x3xi32>, tensor<4x2xf16>, tensor<3xi32>, f32, tensor<4xf32>, tensor<2x3x3xi32>) {
  %zero = arith.constant 0 : i8
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %seven = arith.constant 7 : i32
  %padded = tensor.pad %image low[0, 1, %c1, 0] high[0, 1, 1, 0] {
  ^bb0(%n: index, %y: index, %x: index, %c: index):
    tensor.yield %zero : i8
  } : tensor<1x5x5x2xi8> to tensor<1x7x7x2xi8>
  %filter = arith.constant dense<-3> : tensor<3x3x3x2xi8>
  %empty = tensor.empty() : tensor<1x3x3x3xi32>
  %start = linalg.fill ins(%seven : i32) outs(%empty : tensor<1x3x3x3xi32>) -> tensor<1x3x3x3xi32>
  %sums = linalg.conv_2d_nhwc_fhwc_q {dilations = dense<1> : tensor<2xi64>, strides = dense<2> : tensor<2xi64>}
      ins(%padded, %filter, %seven, %zp : tensor<1x7x7x2xi8>, tensor<3x3x3x2xi8>, i32, i32)
      outs(%start : tensor<1x3x3x3xi32>) -> tensor<1x3x3x3xi32>
  %flat = tensor.collapse_shape %sums [[0, 1, 2], [3]] : tensor<1x3x3x3xi32> into tensor<9x3xi32>

  %count = arith.index_cast %rows : i64 to index
  %next = arith.addi %at, %c1 overflow<nsw> : index
  %some = tensor.extract_slice %table[%next, 0] [%count, 4] [2, 1] : tensor<6x4xf32> to tensor<?x4xf32>
  %length = tensor.dim %some, %c0 : tensor<?x4xf32>
  %room = tensor.empty(%length) : tensor<?x4xf16>
  %halves = linalg.generic {indexing_maps = [#every, #every], iterator_types = ["parallel", "parallel"]}
      ins(%some : tensor<?x4xf32>) outs(%room : tensor<?x4xf16>) attrs = {note = "kept"} {
  ^bb0(%wide: f32, %unused: f16):
    %narrow = arith.truncf %wide to_nearest_even : f32 to f16
    linalg.yield %narrow : f16
  } -> tensor<?x4xf16>
  %two = tensor.cast %halves : tensor<?x4xf16> to tensor<2x4xf16>
  %turned_room = tensor.empty() : tensor<4x2xf16>
  %turned = linalg.transpose ins(%two : tensor<2x4xf16>) outs(%turned_room : tensor<4x2xf16>) permutation = [1, 0]

  %floor = tensor.splat %zp : tensor<3xi32>
  %most = linalg.reduce { arith.maxui } ins(%flat : tensor<9x3xi32>) outs(%floor : tensor<3xi32>) dimensions = [0]

  %pair = tensor.from_elements %zp, %seven : tensor<2xi32>
  %floats_room = tensor.empty() : tensor<2xf32>
  %floats = linalg.map { arith.uitofp } ins(%pair : tensor<2xi32>) outs(%floats_room : tensor<2xf32>)
  %picked = tensor.extract %floats[%at] : tensor<2xf32>

  %ones = arith.constant dense<1.0> : tensor<4xf32>
  %squares = linalg.generic {indexing_maps = [#every, #every, #columns], iterator_types = ["reduction", "parallel"]}
      ins(%table, %table : tensor<6x4xf32>, tensor<6x4xf32>) outs(%ones : tensor<4xf32>) {
  ^bb0(%a: f32, %b: f32, %acc: f32):
    %product = arith.mulf %a, %b fastmath<fast> : f32
    %sum = arith.addf %product, %acc : f32
    linalg.yield %sum : f32
  } -> tensor<4xf32>

  %square_room = tensor.empty() : tensor<6x3xi32>
  %spread = linalg.broadcast ins(%most : tensor<3xi32>) outs(%square_room : tensor<6x3xi32>) dimensions = [0]
  %cube = tensor.expand_shape %spread [[0, 1], [2]] output_shape [2, 3, 3] : tensor<6x3xi32> into tensor<2x3x3xi32>
  return %flat, %turned, %most, %picked, %squares, %cube
      : tensor<9x3xi32>, tensor<4x2xf16>, tensor<3xi32>, f32, tensor<4xf32>, tensor<2x3x3xi32>
}
