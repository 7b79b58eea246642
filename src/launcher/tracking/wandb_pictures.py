"""Draws a snapshot's figures as the pictures that wandb shows."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

from PIL import Image, ImageDraw, ImageFont

from launcher.tracking import figures
from launcher.tracking.charts import Chart, Point

# Pixels for each unit of the layout, which keeps text sharp when wandb resizes a panel.
SCALE = 2
HEADING = 28
INK, FAINT_INK, RULE = "#1b2430", "#667085", "#e4e7ec"


def draw(snapshot: Mapping[str, Any]) -> dict[str, Image.Image]:
    """Return the pictures that the snapshot has data for, by the names they are logged under."""
    pictures = {}
    if heatmaps := figures.heatmaps(snapshot):
        pictures["samples/distribution"] = draw_heatmaps(heatmaps)
    if ranked := figures.ranked_chart(snapshot):
        pictures["samples/distribution"] = _draw_chart(ranked)
    if histogram := figures.reward_histogram(snapshot):
        pictures["samples/rewards"] = _draw_chart(histogram)
    return pictures


class _Canvas:
    """A picture addressed in the layout's units, with a heading above y = 0."""

    def __init__(self, width: int, height: int) -> None:
        self.image = Image.new("RGB", (SCALE * width, SCALE * (HEADING + height)), "white")
        self._pen = ImageDraw.Draw(self.image, "RGBA")
        self._font = ImageFont.load_default(11 * SCALE)

    def text(self, at: Point, text: str, anchor: str, colour: str = FAINT_INK) -> None:
        self._pen.text(_pixel(at), text, fill=colour, font=self._font, anchor=anchor)

    def line(self, points: Sequence[Point], colour: str, width: int) -> None:
        self._pen.line([_pixel(point) for point in points], fill=colour, width=width)

    def shade(self, outline: Sequence[Point], colour: str) -> None:
        self._pen.polygon([_pixel(point) for point in outline], fill=f"{colour}40")

    def paste(self, image: Image.Image, at: Point, width: int, height: int) -> None:
        size = (SCALE * width, SCALE * height)
        self.image.paste(image.resize(size, Image.Resampling.NEAREST), _pixel(at))


def _pixel(point: Point) -> tuple[int, int]:
    return round(SCALE * point[0]), round(SCALE * (HEADING + point[1]))


def _draw_chart(chart: Chart) -> Image.Image:
    canvas = _Canvas(chart.width, chart.height)
    canvas.text((chart.left, -8), chart.title, "lm", INK)
    canvas.text(((chart.left + chart.right) / 2, chart.height - 10), chart.x_label, "mm")
    for y, label in chart.y_ticks:
        canvas.line([(chart.left, y), (chart.right, y)], RULE, 1)
        canvas.text((chart.left - 6, y), label, "rm")
    for x, label in chart.x_ticks:
        canvas.text((x, chart.bottom + 12), label, "mm")
    for index, line in enumerate(chart.lines):
        if line.area:
            canvas.shade(line.area, line.colour)
        canvas.line(line.points, line.colour, 3)
        if not chart.note:
            canvas.text((chart.right - 50 * index, -8), line.label, "rm", line.colour)
    canvas.text((chart.right, -8), chart.note, "rm")
    return canvas.image


def draw_heatmaps(heatmaps: Sequence[figures.Heatmap]) -> Image.Image:
    side, gap = 160, 16
    canvas = _Canvas(gap + len(heatmaps) * (side + gap), side + 40)
    for index, heatmap in enumerate(heatmaps):
        left = gap + index * (side + gap)
        scale = Image.frombytes("RGB", (256, 1), figures.palette(heatmap.ramp))
        canvas.text((left, -10), heatmap.title, "lm", INK)
        canvas.paste(Image.open(io.BytesIO(heatmap.png)), (left, 0), side, side)
        canvas.paste(scale, (left, side + 8), side, 6)
        canvas.text((left, side + 24), heatmap.low, "lm")
        canvas.text((left + side, side + 24), heatmap.high, "rm")
    return canvas.image
