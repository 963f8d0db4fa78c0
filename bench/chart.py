"""Draws the speed-ups as an SVG bar chart."""

from __future__ import annotations

from html import escape

TITLE = "Times faster than the better of PyTorch eager and Inductor"
LEFT, TOP, ROW, LONGEST = 130, 44, 26, 440


def draw(speedups: dict[str, float]) -> str:
    scale, bottom = LONGEST / max(1, *speedups.values()), TOP + ROW * len(speedups)
    parts = [
        '<rect width="100%" height="100%" rx="6" fill="#fff"/>',
        f'<text x="14" y="26" font-weight="bold">{TITLE}</text>',
    ]
    for row, (name, speedup) in enumerate(sorted(speedups.items(), key=lambda item: -item[1])):
        y, length = TOP + ROW * row, round(scale * speedup)
        parts += [
            f'<text x="{LEFT - 8}" y="{y + 14}" text-anchor="end">{escape(name)}</text>',
            f'<rect x="{LEFT}" y="{y}" width="{length}" height="19" fill="#e8912d"/>',
            f'<text x="{LEFT + max(length, round(scale)) + 6}" y="{y + 14}">{speedup:.1f}</text>',
        ]
    level = round(LEFT + scale)
    parts += [
        f'<path d="M{level} {TOP - 5}V{bottom}" stroke="#222" stroke-dasharray="3 3"/>',
        f'<text x="{level}" y="{bottom + 15}" text-anchor="middle">PyTorch</text>',
    ]
    size = f'width="{LEFT + LONGEST + 50}" height="{bottom + 26}"'
    style = 'font-family="sans-serif" font-size="13" fill="#222"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size} {style}>', *parts, "</svg>\n"])
