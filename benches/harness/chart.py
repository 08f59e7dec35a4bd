"""Draws each case's ratio to the fastest peer, beside its target, as SVG."""

import math
from html import escape

from .libs import OURS
from .report import LANGUAGES, Standing

LABELS, PLOT, ROW, TOP = 220, 560, 14, 62
# Larger ratios are drawn here, so that they do not squeeze the rest.
LARGEST = 256
COLOURS = dict(zip(OURS, ("#c2410c", "#1d4ed8"), strict=True))


def _text(x: float, y: float, words: str, anchor: str = "middle") -> str:
    return f'<text x="{x:.0f}" y="{y + 4}" text-anchor="{anchor}">{escape(words)}</text>'


def _line(x: float, top: float, bottom: float, colour: str) -> str:
    return f'<path d="M{x:.1f} {top}V{bottom}" stroke="{colour}" stroke-width="1.5"/>'


def _dot(x: float, y: float, lib: str) -> str:
    return f'<circle cx="{x:.1f}" cy="{y}" r="3.5" fill="{COLOURS[lib]}" fill-opacity=".85"/>'


def svg(results: list[Standing]) -> str:
    """One row for each case that has a ratio, on a logarithmic scale."""
    rows = [(r.case, {lib: ratio for lib in OURS if (ratio := r.ratio(lib))}) for r in results]
    rows = [(case, ratios) for case, ratios in rows if ratios]
    powers = [math.log2(v) for case, ratios in rows for v in (case.target, *ratios.values())]
    low, high = (
        math.floor(min([-1, *powers])),
        math.ceil(min(max([1, *powers]), math.log2(LARGEST))),
    )
    width, bottom = LABELS + PLOT + 30, TOP + ROW * len(rows)

    def place(ratio: float) -> float:
        return LABELS + PLOT * (math.log2(min(ratio, LARGEST)) - low) / (high - low)

    marks = [_text(LABELS, 14, "Times as fast as the fastest peer", "start")]
    for x, lib in zip((LABELS + 330, LABELS + 400), OURS, strict=True):
        marks += [_dot(x, 14, lib), _text(x + 8, 14, LANGUAGES[lib], "start")]
    marks += [_line(LABELS + 480, 9, 19, "#111"), _text(LABELS + 488, 14, "Target", "start")]
    for row in range(0, len(rows), 2):
        band = f'y="{TOP + ROW * (row - 0.5)}" width="{width}" height="{ROW}"'
        marks.append(f'<rect {band} fill="#f4f4f5"/>')
    for ratio in (2.0**power for power in range(low, high + 1)):
        marks.append(_line(place(ratio), TOP - ROW, bottom, "#71717a" if ratio == 1 else "#e4e4e7"))
        label = f"{ratio:g}x{'+' if ratio == LARGEST else ''}"
        marks += [_text(place(ratio), y, label) for y in (TOP - 22, bottom + 10)]
    for row, (case, ratios) in enumerate(rows):
        y = TOP + ROW * row
        marks.append(_text(LABELS - 12, y, case.name, "end"))
        marks.append(_line(place(case.target), y - 5, y + 5, "#111"))
        marks += [_dot(place(ratio), y, lib) for lib, ratio in ratios.items()]
    size = f'width="{width}" height="{bottom + 24}"'
    font = 'font-family="sans-serif" font-size="11"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} {font}>'
    return "\n".join([head, f'<rect {size} fill="#fff"/>', *marks, "</svg>"])
