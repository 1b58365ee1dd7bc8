"""Draw a number with noise, and read it back with an int8 network that runs on Vulkan.

    python examples/demo.py [NUMBER]

The network is built, folded, written as SPIR-V, validated, loaded again and run.
"""

import argparse
from pathlib import Path

import numpy as np

import tosaspv
from tosaspv import ops

FONT = """
### .#. ### ### #.# ### ### ### ### ###
#.# ##. ..# ..# #.# #.. #.. ..# #.# #.#
#.# .#. ### ### ### ### ### ..# ### ###
#.# .#. #.. ..# ..# ..# #.# ..# #.# ..#
### ### ### ### ..# ### ### ..# ### ###
"""
# [digit, row, column], twice as wide as the font, since a terminal's cells are tall.
GLYPHS = np.array([[[*cell] for cell in row.split()] for row in FONT.strip().splitlines()]) == "#"
GLYPHS = GLYPHS.transpose(1, 0, 2).repeat(2, axis=2)
CELL_HEIGHT, CELL_WIDTH = 7, 9
INK, NOISE = 100, 12
SHADES = np.array([*" .:+#@"])


def draw(number, random):
    """An i8 picture of the digits, each somewhere in its own cell."""
    picture = random.normal(0, NOISE, (CELL_HEIGHT, CELL_WIDTH * len(number)))
    height, width = GLYPHS.shape[1:]
    for place, digit in enumerate(number):
        top = random.integers(CELL_HEIGHT - height + 1)
        left = place * CELL_WIDTH + random.integers(CELL_WIDTH - width)
        picture[top : top + height, left : left + width] += INK * GLYPHS[int(digit)]
    return picture.clip(-128, 127).astype(np.int8)


def build(length):
    """The network scores each digit at each position, and keeps the best in each cell.

    It is written as exporters write, with channels first and a separate PAD, for folding to tidy.
    """
    picture = ops.input("picture", (1, 1, CELL_HEIGHT, CELL_WIDTH * length), "i8")
    x = ops.transpose(picture, (0, 2, 3, 1))
    x = ops.pad(x, (0, 0, 1, 1, 0, 0, 0, 0))
    # The nearest glyph is the one with the greatest sum of (pixel - INK / 2) under its strokes.
    bias = GLYPHS.sum(axis=(1, 2), dtype=np.int32) * (-INK // 2)
    x = ops.conv2d(x, GLYPHS[..., None].astype(np.int8), bias)
    x = ops.rescale(x, multiplier=1 << 30, shift=34, out_type="i8")
    x = ops.clamp(x, min_val=0, max_val=127)
    positions = (x.shape[1], CELL_WIDTH - GLYPHS.shape[2] + 1)
    x = ops.max_pool2d(x, kernel=positions, stride=(1, CELL_WIDTH))
    x = ops.transpose(x, (0, 3, 1, 2))
    x = ops.reshape(x, (len(GLYPHS), length))
    return tosaspv.Graph([picture], {"digits": ops.argmax(x, axis=0)})


def show(picture):
    for row in SHADES[picture.clip(0, INK).astype(int) * (len(SHADES) - 1) // INK]:
        print("   ", "".join(row))


def demonstrate(number, path, random):
    graph = build(len(number))
    print(f"built     {len(graph.nodes)} operators")
    folded = tosaspv.fold(graph)
    print(f"folded    {', '.join(node.op.name for node in folded.nodes)}")
    saved = tosaspv.save(folded, path, fold=False, validate=True)
    print(f"emitted   {path}, {path.stat().st_size} bytes, for {saved.requirements}")
    print(f"validated {saved.spirv_val.summary}")

    picture = draw(number, random)
    with tosaspv.Session(tosaspv.load(path)) as session:
        digits = session.run([picture[None, None]])["digits"]
        print(f"ran on    {session.device}, with the {session.backend} backend\n")
    show(picture)
    reading = "".join(str(digit) for digit in digits)
    print(f"\nThe network reads {reading}.")
    if reading != number:
        raise SystemExit(f"error: the picture shows {number}")


def main():
    parser = argparse.ArgumentParser(description="Read a noisy number with a network on Vulkan.")
    parser.add_argument("number", nargs="?", help="the digits to draw; by default, random ones")
    parser.add_argument("-o", "--output", type=Path, default=Path("build/digits.spv"))
    arguments = parser.parse_args()
    random = np.random.default_rng()
    number = arguments.number or f"{random.integers(10**8):08}"
    if not (number.isascii() and number.isdecimal()):
        parser.error(f"{number!r} has something other than the digits 0 to 9")
    try:
        demonstrate(number, arguments.output, random)
    except tosaspv.TosaError as error:
        raise SystemExit(f"error: {error}") from None


if __name__ == "__main__":
    main()
