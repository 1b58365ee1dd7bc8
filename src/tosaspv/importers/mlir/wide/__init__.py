"""The `arith`, `tensor` and `linalg` operations that fold into TOSA."""

from tosaspv.importers.mlir.wide import arith, linalg, linalg_syntax, tensor, tensor_syntax

SYNTAX = {**arith.SYNTAX, **tensor_syntax.SYNTAX, **linalg_syntax.SYNTAX}
BUILDERS = {**arith.BUILDERS, **tensor.BUILDERS, **linalg.BUILDERS}
