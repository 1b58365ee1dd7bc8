import runpy
from pathlib import Path


def test_the_docs_list_every_rule():
    tool = runpy.run_path(Path(__file__).parents[2] / "tools" / "generate_rule_table.py")
    written = tool["PAGE"].read_text(encoding="utf-8")
    assert written == tool["page"](), "run python tools/generate_rule_table.py"
