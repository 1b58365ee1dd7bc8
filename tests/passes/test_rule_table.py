import importlib
import pkgutil
import runpy
from pathlib import Path

from tosaspv import passes
from tosaspv.passes import Rule, linalg
from tosaspv.passes.fold import any_size
from tosaspv.passes.fold.cheaper_forms import force_single_round
from tosaspv.passes.folding import RULES
from tosaspv.passes.legalize.legalization import Legalization
from tosaspv.passes.legalize.legalizer import LEGALIZATIONS


def test_the_docs_list_every_rule():
    tool = runpy.run_path(Path(__file__).parents[2] / "tools" / "generate_rule_table.py")
    for path, text in tool["pages"]().items():
        assert path.read_text(encoding="utf-8") == text, "run python tools/generate_rule_table.py"


def test_every_rule_that_is_declared_is_tried():
    tried = {*RULES, *linalg.RULES, *linalg.TRANSLATIONS, *LEGALIZATIONS, force_single_round}
    tried |= {*any_size.among(RULES)}
    left_out = {
        f"{module.name}.{value.name}"
        for module in pkgutil.walk_packages(passes.__path__, "tosaspv.passes.")
        for value in vars(importlib.import_module(module.name)).values()
        if isinstance(value, Rule | Legalization) and value not in tried
    }
    assert not left_out, f"add these to their family's list, or they never fire: {left_out}"
