"""What is released must keep working. A change here is a promise made, or one broken."""

import argparse
import ast
import importlib
import inspect
from pathlib import Path

import pytest
from support.commands import ROOT

import tosaspv
from tosaspv.cli.frame import COMMANDS

NAMES = """
    Constant Context DType DeviceError Fault FileError FoldLog FormatError Graph GraphError
    InputError NanMode Node ResizeMode RoundingMode Session Target TensorType ToolError TosaError
    UnsupportedError Value __version__ fold from_torch load ops quantize rule save to_bytes
    validate
"""

SIGNATURES = {
    "load": "path, input_shapes=None, legalize=False, inputs=None, outputs=None, *, level='8K', "
    "signature=None, constants=None, specialize=None",
    "fold": "graph, *, target=None, exact=False, single_round=False, rules=(), "
    "log=None, check=False, keep_unknown=False",
    "save": "graph, path, fold=True, *, target=None, scenario=False, validate=None, "
    "bindings=None, debug_names=False, keep_unknown=False, replicate=True, format=None",
    "quantize": "graph, samples, target=None, *, to='int8', precise=(), goal=None, "
    "metric=None, budget=None, interface=None, nhwc=False, normalize=None, "
    "test_samples=(), state=None",
    "from_torch": "module, example_inputs=None, *, dynamic_shapes=None, level='8K'",
    "validate": "model, target=None, input_shapes=None, *, legalize=False, inputs=None, "
    "outputs=None, signature=None, constants=None, specialize=None, strict=False",
    "to_bytes": "graph, format='spv', fold=True, *, target=None, validate=None, bindings=None, "
    "debug_names=False, keep_unknown=False, replicate=True",
    "rule": "*operators, changes_rounding=False",
    "Session": "graph, backend='auto', fold=True, *, device=None, target=None, level='8K', "
    "tune=False, gpu=None, real_values=False, state=None, shapes=None, pad=False, "
    "precision=None",
}

MODEL = (
    "--input-shape --level --legalize --cut-input --cut-output --signature --constant --specialize"
)
FOLDING = "--no-fold --exact --single-round --precision"
TARGET = "--target --profiles --extensions --max-rank"
RUNNING = f"{MODEL} {FOLDING} -i --input --seed --backend --device --gpu --real-values"
OPTIONS = {
    "compile": f"{MODEL} {FOLDING} {TARGET} -o --output -v --verbose --scenario --device "
    "--bind --debug-names --no-debug-names --state --no-state --keep-unknown",
    "quantize": f"{MODEL} {TARGET} --device --calibrate --test -o --output --to --precise --goal "
    "--metric --budget --interface --nhwc --nhwc-tensor --normalize --scenario --bind "
    "--debug-names --no-debug-names --state --no-state -v --verbose",
    "export": f"{MODEL} {FOLDING} {TARGET} -o --output --name --gpu --variant --state --no-state "
    "--nhwc --nhwc-tensor",
    "layer": "--print --programs --gpu --report --lenient",
    "validate": f"{MODEL} {TARGET} --json --junit --strict --device",
    "run": f"{RUNNING} --random -o --output --save-inputs --check --tolerance",
    "show": f"{MODEL} {FOLDING} {TARGET} --device --graph --decisions --kernels --spirv --dot "
    "--spirv-dialect --gpu --save",
    "compare": f"{RUNNING} --against --normalize --tolerance --save",
    "bench": f"{RUNNING} --runs --tune --trace --all-kernels",
    "conformance": f"{TARGET} --backend --device -j --jobs --timeout --junit --modules "
    "--operators --op -k --match --only --generate --count --seed "
    "--gpu --judge --graphs --failures --no-shrink --restart",
    "doctor": "--test --report --device --gpu",
    "setup": "--dev",
}


def test_the_names():
    assert tosaspv.__all__ == NAMES.split() == dir(tosaspv)
    assert not hasattr(tosaspv, "serialize")


def test_type_checkers_see_the_objects_that_programs_get():
    tree = ast.parse(Path(tosaspv.__file__).read_bytes())
    imports = (node for node in ast.walk(tree) if isinstance(node, ast.ImportFrom))
    homes = {alias.name: node.module for node in imports for alias in node.names}
    for name in tosaspv.__all__:
        assert getattr(tosaspv, name) is getattr(importlib.import_module(homes[name]), name)


def test_each_name_is_in_the_manual():
    manual = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    assert [name for name in tosaspv.__all__ if f"`{name}" not in manual] == ["__version__"]


@pytest.mark.parametrize("name", SIGNATURES)
def test_the_parameters(name):
    parameters = inspect.signature(getattr(tosaspv, name)).parameters.values()
    bare = inspect.Signature([each.replace(annotation=each.empty) for each in parameters])
    assert str(bare) == f"({SIGNATURES[name]})"


@pytest.mark.parametrize("name", COMMANDS | OPTIONS)
def test_the_options(name):
    parser = argparse.ArgumentParser(add_help=False)
    importlib.import_module(f"tosaspv.cli.{name}").configure(parser)
    assert name in COMMANDS
    assert set(parser._option_string_actions) == set(OPTIONS[name].split())
