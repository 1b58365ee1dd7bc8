"""Readers of the formats that model converters write: TOSA flatbuffers, MLIR and TFLite."""
