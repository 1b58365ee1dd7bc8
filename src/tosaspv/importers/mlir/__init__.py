"""MLIR text: the TOSA dialect, and in `wide` the other operations that fold into it."""
