"""Draws docs/performance.svg from the latest results."""

import json
from html import escape
from pathlib import Path

from benchmarks.race import RESULTS

LEFT, WIDTH, ROW = 230, 430, 22
COLOURS = {"enforcer": "#1f6feb", "plain append": "#8b949e"}


def bars(results):
    """For each workload, each contender's time as a multiple of the enforcer's in the same run."""
    charted = {}
    for title, times in results.items():
        if title.startswith(("W1:", "W2:", "W3:")):
            ratios = {name.removesuffix(", then append"): each / times["enforcer"] for name, each in times.items()}
            heading = title.partition(" (")[0]
            charted[heading] = ratios | charted.get(heading, {})
    return {heading: sorted(ratios.items(), key=lambda bar: bar[1]) for heading, ratios in sorted(charted.items())}


def chart():
    parts, y = ['<text x="10" y="22">Time as a multiple of the enforcer\'s. Shorter is faster.</text>'], 22
    for heading, ratios in bars(json.loads(RESULTS.read_text())).items():
        y += ROW + 12
        parts.append(f'<text x="10" y="{y}" font-weight="bold">{escape(heading)}</text>')
        for name, ratio in ratios:
            y, length = y + ROW, WIDTH * ratio / ratios[-1][1]
            colour = COLOURS.get(name, "#d4a72c")
            parts += [
                f'<text x="{LEFT - 8}" y="{y}" text-anchor="end">{escape(name.replace("_", " "))}</text>',
                f'<rect x="{LEFT}" y="{y - 13}" width="{length:.0f}" height="16" fill="{colour}"/>',
                f'<text x="{LEFT + length + 6:.0f}" y="{y}">{ratio:.1f}</text>',
            ]
    size = f'width="{LEFT + WIDTH + 60}" height="{y + 16}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    picture = "\n".join([head, f'<rect {size} fill="white"/>', *parts, "</svg>\n"])
    (Path(__file__).parent.parent / "docs/performance.svg").write_text(picture)
