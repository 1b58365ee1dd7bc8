"""The TOSA operators, one module a family. Each declaration has its reference beside it."""
