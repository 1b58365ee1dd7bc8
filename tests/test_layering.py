"""A package imports only those before it, and a command loads only what it uses."""

import ast
import graphlib
import subprocess
import sys

import pytest
from support.commands import ROOT, place_samples

PACKAGE = ROOT / "src" / "tosaspv"
LAYERS = [
    "version",
    "support",
    "ir",
    "ops",
    "decompose",
    "passes",
    "spirv",
    "serializer",
    "importers",
    "program",
    "codegen",
    "native",
    "toolchain",
    "runtime",
    "api",
    "inspect",
    "conformance",
    "cli",
]


def imports_of(layer):
    """Each module that a layer imports anywhere, with the file that does."""
    for path in (PACKAGE / layer).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from ((alias.name, path) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                assert node.level == 0, f"{path} has a relative import"
                yield from ((f"{node.module}.{alias.name}", path) for alias in node.names)


def test_every_package_is_a_layer():
    assert {path.stem for path in PACKAGE.glob("[a-z]*") if path.name != "py.typed"} == {*LAYERS}


@pytest.mark.parametrize("layer", LAYERS[1:-1])
def test_a_layer_imports_only_those_before_it(layer):
    allowed = [["tosaspv", name] for name in LAYERS[: LAYERS.index(layer) + 1]]
    ours = [(name, path) for name, path in imports_of(layer) if name.startswith("tosaspv")]
    assert [(name, path) for name, path in ours if name.split(".")[:2] not in allowed] == []


def test_no_modules_import_each_other():
    """Imports inside functions and for type checkers count too."""

    def module_at(path):
        return ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(
            ".__init__"
        )

    modules = {module_at(path) for path in PACKAGE.rglob("*.py")} - {"tosaspv"}
    order = graphlib.TopologicalSorter()
    for name, path in (each for layer in LAYERS for each in imports_of(layer)):
        module = name if name in modules else name.rpartition(".")[0]
        if module in modules:
            order.add(module_at(path), module)
    assert "tosaspv.ir.graph" in list(order.static_order())


def test_spirv_knows_no_tosa():
    assert not [name for name, _ in imports_of("spirv") if name.startswith("tosaspv.ops")]


def test_only_the_runtime_imports_vulkan():
    users = {
        layer for layer in LAYERS for name, _ in imports_of(layer) if name.startswith("vulkan")
    }
    assert users == {"runtime"}


HEAVY = {"vulkan", "cffi", "tqdm", "rattler", "filelock", "tosaspv.codegen"}


@pytest.mark.parametrize(
    ("words", "unwanted"),
    [
        ("--help", HEAVY | {"numpy"}),
        ("compile model.tosa -o model.spv", HEAVY | {"tosaspv.importers.mlir"}),
        ("run model.tosa -i x.npy --backend numpy", HEAVY),
    ],
)
def test_a_command_loads_only_what_it_uses(words, unwanted, tmp_path):
    place_samples(tmp_path)
    script = "import sys, tosaspv.cli; assert not tosaspv.cli.main(); print(*sys.modules)"
    line = [sys.executable, "-c", script, *words.split()]
    printed = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    loaded = set(printed.splitlines()[-1].split())
    assert "tosaspv.cli.frame" in loaded
    assert loaded & unwanted == set()


def test_a_graph_on_anothers_inputs_says_which_interface_it_has():
    """Without one it is taken for a user's, and inherits state. `Graph.bare` has none."""
    for path in PACKAGE.rglob("*.py"):
        text = path.read_text(encoding="utf-8")
        for call in ast.walk(ast.parse(text)) if "Graph(" in text else ():
            if isinstance(call, ast.Call) and getattr(call.func, "id", "") == "Graph" and call.args:
                has_one = len(call.args) == 5 or "interface" in (x.arg for x in call.keywords)
                assert has_one or ".inputs" not in ast.unparse(call.args[0]), (
                    f"{path}:{call.lineno}"
                )
