"""Write the tables of docs/rewrites.md from the rules' docstrings."""

from pathlib import Path

from tosaspv.rewrites import arithmetic, folding, wide

PAGE = Path(__file__).parents[1] / "docs" / "rewrites.md"
MARK = "<!-- The rest is written by tools/generate_rule_table.py. -->\n"


def table(title, rules):
    lines = [f"### {title}", "", "| Rule | What it does | Why it is sound |", "|---|---|---|"]
    for rule in rules:
        what, _, why = (" ".join(part.split()) for part in rule.reason.partition("\n\n"))
        lines.append(f"| `{rule.name}` | {what} | {why} |")
    return "\n".join(lines)


def page():
    outside = [*wide.RULES, *wide.LOWERINGS]
    tables = {
        "Exact rules": [rule for rule in folding.RULES if not rule.changes_rounding],
        "Rules that change rounding": [r for r in (*folding.RULES, *outside) if r.changes_rounding],
        "Only on request": [arithmetic.force_single_round],
        "Rules for operations outside TOSA": [r for r in outside if not r.changes_rounding],
    }
    prose, _ = PAGE.read_text(encoding="utf-8").split(MARK)
    return prose + MARK + "\n" + "\n\n".join(table(*each) for each in tables.items()) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
