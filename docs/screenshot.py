"""Draws the README's images from the real binary in a pseudo-terminal: docs/screenshot.png, at the halt of the intake
sample, and docs/triage.gif, a recording of the triage sample.

Usage: python docs/screenshot.py [BINARY]

Needs pyte, Pillow and the DejaVu fonts.
"""

import importlib
import os
import pty
import select
import subprocess
import sys
import tempfile
import termios
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
COLUMNS, ROWS = 120, 36
WIDTH, HEIGHT = 9, 18
DOWN = "\x1b[B"

# Each scene has the keys that start it, a text that its screen must show, and its duration in milliseconds.
Scene = tuple[str, str, int]
INTAKE_SCENES: list[Scene] = [("", "READY", 0), ("c", "HALTED", 0)]
TRIAGE_SCENES: list[Scene] = [
    ("", "delivery_uncertain", 3000),
    (DOWN * 3, "good runs: 0", 3500),
    ("\r", "HALTED", 3000),
    ("q", "Causes", 800),
    ("e", "good runs unchanged", 3500),
    ("R", "not done", 2500),
    ("w\r", "Wrote", 3500),
]
# Stands in for the user's editor, which is called with a line and a file.
EDITOR = """sh -c 'sed -i "/guard: text/s/$/ or text \\"Referral intake\\"/" "$1"'"""


def draw_screen(screen: Any) -> Any:
    images, drawing, fonts = (importlib.import_module(f"PIL.{part}") for part in ("Image", "ImageDraw", "ImageFont"))
    faces = [fonts.truetype(f"DejaVuSansMono{weight}.ttf", 15) for weight in ("", "-Bold")]
    image = images.new("RGB", (COLUMNS * WIDTH, ROWS * HEIGHT))
    canvas = drawing.Draw(image)
    for row in range(ROWS):
        for column in range(COLUMNS):
            cell, x, y = screen.buffer[row][column], column * WIDTH, row * HEIGHT
            foreground, background = (cell.bg, cell.fg) if cell.reverse else (cell.fg, cell.bg)
            canvas.rectangle([x, y, x + WIDTH, y + HEIGHT], fill=f"#{background}")
            canvas.text((x, y), cell.data, font=faces[cell.bold], fill=f"#{foreground}")
    return image


def record_scenes(command: list[str], scenes: list[Scene]) -> list[Any]:
    """Runs `command`, and returns an image of the screen for each of `scenes`."""
    pyte = importlib.import_module("pyte")
    screen = pyte.Screen(COLUMNS, ROWS)
    stream = pyte.ByteStream(screen)
    controller, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (ROWS, COLUMNS))
    images = []
    with tempfile.TemporaryDirectory() as home:
        variables = {"FLOWSTEP_HOME": home, "COLORTERM": "truecolor", "TERM": "xterm-256color", "EDITOR": EDITOR}
        variables["PATH"] = os.environ["PATH"]
        with subprocess.Popen(command, stdin=terminal, stdout=terminal, env=variables, cwd=home) as process:
            try:
                for keys, expected_text, _ in scenes:
                    os.write(controller, keys.encode())
                    while select.select([controller], [], [], 2 if expected_text in str(screen.display) else 30)[0]:
                        stream.feed(os.read(controller, 1 << 16))
                    if expected_text not in str(screen.display):
                        raise TimeoutError(f"the screen does not show {expected_text!r}")
                    images.append(draw_screen(screen))
            finally:
                process.terminate()
    return images


def main() -> None:
    binary = str(Path(sys.argv[1] if sys.argv[1:] else ROOT / "target/debug/flowstep").resolve())
    halt = record_scenes([binary, str(ROOT / "samples/intake")], INTAKE_SCENES)[-1]
    halt.save(ROOT / "docs/screenshot.png", optimize=True)
    # The default method drops a colour that few pixels have.
    max_coverage = importlib.import_module("PIL.Image").Quantize.MAXCOVERAGE
    images = record_scenes([binary, "demo", "triage"], TRIAGE_SCENES)
    first, *others = (image.quantize(method=max_coverage) for image in images)
    durations = [milliseconds for _, _, milliseconds in TRIAGE_SCENES]
    first.save(ROOT / "docs/triage.gif", save_all=True, append_images=others, duration=durations, loop=0)


if __name__ == "__main__":
    main()
