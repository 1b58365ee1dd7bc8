"""Write what each reader takes into docs/models.md, from the readers' own tables."""

import textwrap
from pathlib import Path

from tosaspv.importers import tflite
from tosaspv.importers.mlir import wide
from tosaspv.importers.onnx import translators
from tosaspv.importers.shape_operands import SHAPE_OPERATORS
from tosaspv.ops.tosa_1_1 import LATER_OPERATORS

PAGE = Path(__file__).parents[1] / "docs" / "models.md"
MARK = "<!-- The rest is written by tools/generate_reader_table.py. -->\n"


def paragraph(title, names):
    listed = ", ".join(f"`{name}`" for name in sorted(names))
    text = f"**{title}** ({len(names)}): {listed}."
    return textwrap.fill(text, 100, break_long_words=False, break_on_hyphens=False)


def onnx_operators(domain):
    return [name for own, name in translators.TRANSLATORS if own == domain]


def page():
    later = LATER_OPERATORS.keys() - {"UNSIGNED_CAST"}  # In a file it is a CAST.
    sections = {
        "TOSA flatbuffers and MLIR": [
            "All [operators of TOSA.001000.1](operators.md), and constants.",
            paragraph("Shape operators, which become constants", SHAPE_OPERATORS),
            paragraph("Later operators, with [`legalize`](targets.md)", later),
            paragraph("In MLIR text, [other dialects](linalg.md)", wide.BUILDERS),
        ],
        "TFLite": [paragraph("[Operators](tflite.md#operators)", tflite.calls.TRANSLATIONS)],
        "ONNX": [
            "Besides these, the model's functions and any operator that ONNX defines by a function "
            "body\nare [inlined](onnx.md).",
            paragraph("Standard operators", onnx_operators(translators.STANDARD)),
            paragraph(f"Of `{translators.MICROSOFT}`", onnx_operators(translators.MICROSOFT)),
            paragraph("With an integer form in a QDQ model", translators.INTEGER_FORMS),
        ],
    }
    blocks = [block for title, parts in sections.items() for block in (f"### {title}", *parts)]
    prose, _ = PAGE.read_text(encoding="utf-8").split(MARK)
    return prose + MARK + "\n" + "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
