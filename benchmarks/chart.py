"""Draw docs/speed.svg from the first table of docs/benchmarks.md: python benchmarks/chart.py"""

import html
import re
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"
LABEL_WIDTH = 330
MAX_BAR_WIDTH = 330
ROW_HEIGHT = 28


def render_chart():
    """Return an SVG bar chart of the speed-ups in the table's last column."""
    table = re.search(r"(?m)(^\|.*\n)+", (DOCS / "benchmarks.md").read_text("utf-8"))[0]
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines()[2:]]
    ratios = {f"{row[0]} ({row[1]})": float(row[-1].strip("*×")) for row in rows}
    scale, height = MAX_BAR_WIDTH / max(ratios.values()), ROW_HEIGHT * (len(ratios) + 2)
    parts = [f'<text x="{LABEL_WIDTH}" y="18">Times as fast as the peer; the line is level</text>']
    for number, (name, ratio) in enumerate(ratios.items(), 1):
        y, width, label = ROW_HEIGHT * number + 6, ratio * scale, html.escape(name)
        color = "#0072b2" if ratio >= 1 else "#d55e00"
        parts += [
            f'<text x="{LABEL_WIDTH - 8}" y="{y + 15}" text-anchor="end">{label}</text>',
            f'<rect x="{LABEL_WIDTH}" y="{y}" width="{width:.1f}" height="20" fill="{color}"/>',
            f'<text x="{LABEL_WIDTH + max(width, scale) + 6:.1f}" y="{y + 15}">{ratio:g}×</text>',
        ]
    path = f"M{LABEL_WIDTH + scale:.1f} {ROW_HEIGHT}V{height - 20}"
    parts.append(f'<path d="{path}" stroke="#222"/>')
    size = f'width="{LABEL_WIDTH + MAX_BAR_WIDTH + 50}" height="{height}"'
    svg = f'<svg xmlns="http://www.w3.org/2000/svg" {size} style="font: 14px sans-serif">'
    return "\n".join([svg, f'<rect {size} fill="white"/>', *parts, "</svg>\n"])


if __name__ == "__main__":
    (DOCS / "speed.svg").write_text(render_chart(), "utf-8")
