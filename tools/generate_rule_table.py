"""Write the tables of docs/rewrites.md and docs/targets.md from the rules' docstrings."""

from pathlib import Path

from tosaspv.passes import folding, linalg
from tosaspv.passes.fold import any_size, cheaper_forms
from tosaspv.passes.legalize.legalizer import LEGALIZATIONS

DOCS = Path(__file__).parents[1] / "docs"
MARK = "<!-- The rest is written by tools/generate_rule_table.py. -->\n"


def table(title, rules):
    lines = [f"### {title}", "", "| Name | What it does | Why it is sound |", "|---|---|---|"]
    for rule in rules:
        what, _, why = (" ".join(part.split()) for part in rule.reason.partition("\n\n"))
        lines.append(f"| `{rule.name}` | {what} | {why} |")
    return "\n".join(lines)


def page(path, tables):
    prose, _ = path.read_text(encoding="utf-8").split(MARK)
    return prose + MARK + "\n" + "\n\n".join(table(*each) for each in tables.items()) + "\n"


def pages():
    outside = [*linalg.RULES, *linalg.TRANSLATIONS]
    rules = {
        "Exact rules": [rule for rule in folding.RULES if not rule.changes_rounding],
        "Rules that change rounding": [r for r in (*folding.RULES, *outside) if r.changes_rounding],
        "Only on request": [cheaper_forms.force_single_round, any_size.reshape_as_transpose],
        "Rules for operations outside TOSA": [r for r in outside if not r.changes_rounding],
    }
    legalizations = {
        "Exact": [each for each in LEGALIZATIONS if not each.changes_rounding],
        "With other rounding": [each for each in LEGALIZATIONS if each.changes_rounding],
    }
    tables = {DOCS / "rewrites.md": rules, DOCS / "targets.md": legalizations}
    return {path: page(path, each) for path, each in tables.items()}


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
