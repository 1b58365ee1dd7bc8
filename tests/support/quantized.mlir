!signed = tensor<3x!quant.uniform<i8:f32, 0.25:2>>
!unsigned = tensor<3x!quant.uniform<u8:f32:0, {0.5:128, 0.25:3, 2.0}>>
func.func @main(%a: !signed, %b: !unsigned) -> (!signed, !unsigned) {
  %0 = "tosa.clamp"(%a) {min_val = 2 : i8, max_val = 26 : i8} : (!signed) -> !signed
  %1 = "tosa.reverse"(%b) {axis = 0 : i32} : (!unsigned) -> !unsigned
  return %0, %1 : !signed, !unsigned
}
