"""Write the list of operators in docs/tflite.md from the reader's translations."""

from pathlib import Path

from tosaspv.importers.tflite.calls import TRANSLATIONS
from tosaspv.importers.tflite.operators import FAMILIES
from tosaspv.importers.tflite.schema import OPERATOR_NAMES

PAGE = Path(__file__).parents[1] / "docs" / "tflite.md"
MARK = "<!-- The rest is written by tools/generate_tflite_table.py. -->\n"
NOT_OPERATORS = {"CUSTOM", "DELEGATE", "PLACEHOLDER_FOR_GREATER_OP_CODES"}


def listed(names):
    return ", ".join(f"`{name}`" for name in sorted(names))


def page():
    families, notes = [], {}
    for family in FAMILIES:
        own = {
            name: translate
            for name, (translate, _) in TRANSLATIONS.items()
            if translate.__module__ == family.__name__
        }
        families.append(f"| {family.__doc__.rstrip('.')} | {listed(own)} |")
        for name, translate in own.items():
            if translate.__doc__:
                notes.setdefault(" ".join(translate.__doc__.split()), []).append(name)
    refused = set(OPERATOR_NAMES.values()) - TRANSLATIONS.keys() - NOT_OPERATORS
    stablehlo = {name for name in refused if name.startswith("STABLEHLO_")}
    lines = [
        f"The reader takes {len(TRANSLATIONS) - 1} builtin operators, and one custom one.",
        "",
        "| Family | Operators |",
        "|---|---|",
        *families,
        "",
        "| Operator | Note |",
        "|---|---|",
        *(f"| {listed(names)} | {note} |" for note, names in notes.items()),
        "",
        f"It refuses {listed(refused - stablehlo)}, and the other {len(stablehlo)} of StableHLO.",
    ]
    prose, _ = PAGE.read_text(encoding="utf-8").split(MARK)
    return prose + MARK + "\n" + "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
