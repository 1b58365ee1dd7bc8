"""A damaged file gives a graph or a `TosaError`, and nothing else."""

import pytest
from support.model_files import MIXED, arm_tool
from support.mutations import fuzz, mutations

from tosaspv.api.loading import load
from tosaspv.importers.quantized_bytecode import without_quantized_types


def fuzz_file(source, folder, count, text=False):
    accepted = fuzz(load, folder / f"mutant{source.suffix}", source.read_bytes(), count, text=text)
    assert accepted < count


def test_flatbuffer(tmp_path):
    source = arm_tool("tosa-translate", MIXED, tmp_path / "mixed.tosa", "--serialize")
    fuzz_file(source, tmp_path, 1000)


@pytest.mark.parametrize("options", [[], ["--mlir-print-op-generic", "--mlir-print-debuginfo"]])
def test_mlir(tmp_path, options):
    source = arm_tool("tosa-opt", MIXED, tmp_path / "mixed.mlir", *options)
    fuzz_file(source, tmp_path, 750, text=True)


def test_quantized_bytecode_is_patched_or_left_alone():
    data = MIXED.with_name("quantized.mlirbc").read_bytes()
    for mutant in mutations(data, 2000):
        patched = without_quantized_types(memoryview(mutant))
        assert patched is None or len(patched) == len(mutant)


def test_bytecode(tmp_path):
    source = arm_tool("tosa-opt", MIXED, tmp_path / "mixed.mlirbc", "--emit-bytecode")
    fuzz_file(source, tmp_path, 40)
