"""Draws a captured terminal as two pictures: STEM.png in a dark theme, and STEM-light.png in a light theme.

Usage: tmux capture-pane -peN | render.py COLUMNS STEM

screenshots/capture calls this script, which needs Pillow and the DejaVu fonts.
"""

import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace

from PIL import Image, ImageDraw, ImageFont

Colour = tuple[int, int, int]
FONTS = "/usr/share/fonts/truetype/dejavu/DejaVuSansMono"
# The font's size, a cell's width and height, and the picture's margin are in pixels.
SIZE, WIDTH, HEIGHT, MARGIN = 15, 9, 18, 12
# A font leaves gaps between line-drawing characters, so each is drawn from its arms: left, right, up and down.
ARMS = {"─": "lr", "│": "ud", "┌": "rd", "┐": "ld", "└": "ru", "┘": "lu"}


@dataclass(frozen=True)
class Theme:
    """A theme holds the colours of one picture, and the suffix of its file name. The palette's keys are ANSI colour numbers."""

    suffix: str
    background: Colour
    foreground: Colour
    palette: dict[int, Colour]


THEMES = [
    Theme("", (24, 26, 31), (215, 218, 224), {1: (240, 98, 98), 2: (130, 200, 120), 3: (229, 192, 100), 6: (86, 182, 204)}),
    Theme("-light", (252, 252, 250), (36, 41, 47), {1: (200, 30, 40), 2: (26, 127, 55), 3: (154, 103, 0), 6: (20, 120, 140)}),
]


@dataclass(frozen=True)
class Pen:
    """A pen holds the text attributes that are in force at one cell. The colour None is the theme's foreground."""

    colour: int | None = None
    bold: bool = False
    dim: bool = False
    reverse: bool = False

    def after(self, codes: str) -> "Pen":
        """Returns the pen that results from the parameters of one SGR escape sequence, such as "1;31"."""
        pen, numbers = self, iter(int(code or 0) for code in codes.split(";"))
        for number in numbers:
            if number == 0:
                pen = Pen()
            elif number in (1, 2, 22):
                pen = replace(pen, bold=number == 1 or (pen.bold and number == 2), dim=number == 2 or (pen.dim and number == 1))
            elif number in (7, 27):
                pen = replace(pen, reverse=number == 7)
            elif number == 38:
                pen = replace(pen, colour=[next(numbers), next(numbers)][1])
            elif 30 <= number <= 39:
                pen = replace(pen, colour=None if number == 39 else number - 30)
        return pen


def cells(lines: list[str]) -> Iterator[tuple[int, int, str, Pen]]:
    """Yields the column, the row, the character and the pen of each cell. Every character is taken to be one cell wide."""
    pen = Pen()
    for row, line in enumerate(lines):
        column = 0
        for codes, character in re.findall(r"\x1b\[([0-9;]*)m|(.)", line):
            if character:
                yield column, row, character, pen
                column += 1
            else:
                pen = pen.after(codes)


def render(lines: list[str], columns: int, theme: Theme) -> Image.Image:
    """Returns a picture of the captured lines in one theme."""
    image = Image.new("RGB", (columns * WIDTH + 2 * MARGIN, len(lines) * HEIGHT + 2 * MARGIN), theme.background)
    canvas = ImageDraw.Draw(image)
    fonts = {bold: ImageFont.truetype(f"{FONTS}{'-Bold' if bold else ''}.ttf", SIZE) for bold in (False, True)}
    for column, row, character, pen in cells(lines):
        x, y = MARGIN + column * WIDTH, MARGIN + row * HEIGHT
        ink = theme.foreground if pen.colour is None else theme.palette[pen.colour]
        if pen.dim:
            red, green, blue = ((3 * own + 2 * behind) // 5 for own, behind in zip(ink, theme.background))
            ink = (red, green, blue)
        if pen.reverse:
            canvas.rectangle((x, y, x + WIDTH - 1, y + HEIGHT - 1), ink)
            ink = theme.background
        middle = (x + WIDTH // 2, y + HEIGHT // 2)
        ends = {"l": (x, middle[1]), "r": (x + WIDTH, middle[1]), "u": (middle[0], y), "d": (middle[0], y + HEIGHT)}
        for arm in ARMS.get(character, ""):
            canvas.line([middle, ends[arm]], ink)
        if character not in ARMS:
            canvas.text((x, y), character, ink, fonts[pen.bold])
    return image


def main() -> None:
    """Reads the capture from standard input, and saves a picture for each theme."""
    lines = sys.stdin.read().splitlines()
    for theme in THEMES:
        render(lines, int(sys.argv[1]), theme).quantize(256).save(f"{sys.argv[2]}{theme.suffix}.png", optimize=True)


if __name__ == "__main__":
    main()
