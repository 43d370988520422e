"""Draws speed ratios, with one panel for each thread count."""

from __future__ import annotations

import math
from html import escape
from pathlib import Path

COLOURS = ("#2b6cb0", "#dd8a2e")
LABEL_WIDTH, PANEL_WIDTH, PANEL_GAP = 160, 280, 40
TOP, BAR_HEIGHT, ROW_GAP = 50, 11, 9


def text(x: float, y: float, content: str, anchor: str = "start", size: int = 12) -> str:
    return (
        f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" font-size="{size}">{content}</text>'
    )


def bar(x: float, y: float, length: float, colour: str) -> str:
    size = f'width="{length:.0f}" height="{BAR_HEIGHT}"'
    return f'<rect x="{x:.0f}" y="{y:.0f}" {size} fill="{colour}"/>'


def write_svg(path: Path, width: int, height: int, parts: list[str]) -> None:
    size = f'width="{width}" height="{height}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif">'
    path.write_text("\n".join([opening, f'<rect {size} fill="white"/>', *parts, "</svg>\n"]))


def write_chart(
    path: Path, ratios: dict[int, dict[str, list[float]]], baselines: list[str]
) -> None:
    """`ratios` goes by thread count, then model, then baseline."""
    models = list(next(iter(ratios.values())))
    unit = PANEL_WIDTH / max(max(row) for panel in ratios.values() for row in panel.values())
    row_height = BAR_HEIGHT * len(baselines) + ROW_GAP
    width = LABEL_WIDTH + len(ratios) * (PANEL_WIDTH + PANEL_GAP)
    bottom = TOP + len(models) * row_height
    parts = []
    for index, baseline in enumerate(baselines):
        left = LABEL_WIDTH + index * 220
        parts += [
            bar(left, 8, BAR_HEIGHT, COLOURS[index]),
            text(left + 16, 18, f"Speed against {baseline}"),
        ]
    for index, model in enumerate(models):
        parts.append(text(LABEL_WIDTH - 8, TOP + (index + 0.5) * row_height, model, "end"))
    for panel, (threads, by_model) in enumerate(ratios.items()):
        left = LABEL_WIDTH + panel * (PANEL_WIDTH + PANEL_GAP)
        parts.append(text(left, TOP - 8, f"{threads} thread(s)"))
        for index, row in enumerate(by_model.values()):
            for baseline_index, ratio in enumerate(row):
                top = TOP + index * row_height + baseline_index * BAR_HEIGHT
                parts.append(bar(left, top, ratio * unit, COLOURS[baseline_index]))
                parts.append(text(left + ratio * unit + 4, top + 9, f"{ratio:.2f}", size=10))
        parts.append(f'<path d="M{left + unit:.0f} {TOP - 4}V{bottom}" stroke="black"/>')
        parts.append(text(left + unit, bottom + 14, "equal", "middle"))
    write_svg(path, width, bottom + 20, parts)


def write_dot_chart(path: Path, ratios: dict[int, dict[str, dict[str, float]]]) -> None:
    """A dot for each case, on a logarithmic axis. `ratios` goes by threads, family and case."""
    ticks = (0.5, 1, 2, 4, 8, 16)
    row_height, top = 56, 30
    families = list(next(iter(ratios.values())))
    bottom = top + len(families) * row_height

    def offset(ratio: float) -> float:
        bounded = min(max(ratio, ticks[0]), ticks[-1])
        return PANEL_WIDTH * math.log(bounded / ticks[0]) / math.log(ticks[-1] / ticks[0])

    parts = [
        text(LABEL_WIDTH - 8, top + (index + 0.55) * row_height, family, "end")
        for index, family in enumerate(families)
    ]
    for panel, (threads, by_family) in enumerate(ratios.items()):
        left = LABEL_WIDTH + panel * (PANEL_WIDTH + PANEL_GAP)
        parts.append(text(left, top - 10, f"Speed against ONNX Runtime, {threads} thread(s)"))
        for tick in ticks:
            x, colour = left + offset(tick), "black" if tick == 1 else "#ddd"
            parts.append(f'<path d="M{x:.0f} {top}V{bottom}" stroke="{colour}"/>')
            parts.append(text(x, bottom + 14, f"{tick}{'+' * (tick == ticks[-1])}", "middle"))
        for row, cases in enumerate(by_family.values()):
            for index, (name, ratio) in enumerate(cases.items()):
                y = top + (row + 0.15 + 0.7 * index / len(cases)) * row_height
                place = f'cx="{left + offset(ratio):.0f}" cy="{y:.0f}" r="2.5"'
                title = f"<title>{escape(name)}: {ratio:.2f}</title>"
                parts.append(f'<circle {place} fill="{COLOURS[ratio < 1]}">{title}</circle>')
    write_svg(path, LABEL_WIDTH + len(ratios) * (PANEL_WIDTH + PANEL_GAP), bottom + 20, parts)
