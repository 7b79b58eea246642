"""Turns a template into a folder's report.html."""

import base64
import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2

from launcher.files import REPORT
from launcher.storage import write_atomically
from launcher.tracking.charts import GREY, Point, format_number, is_number


def write_page(folder: Path, template: str, **content: Any) -> Path:
    html = _environment().get_template(template).render(content)
    # File names and arguments may hold bytes that are not UTF-8.
    write_atomically(folder / REPORT, html.encode(errors="replace"))
    return folder / REPORT


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(number=_number, duration=_duration, points=_points, png=_png)
    environment.globals.update(grey=GREY)
    return environment


def _number(value: Any) -> str:
    if isinstance(value, int):
        return f"{value:,}"
    return format_number(value) if is_number(value) else "\N{EN DASH}"


def _duration(seconds: float) -> str:
    if seconds < 0.9995:
        return f"{1000 * seconds:.3g} ms"
    if seconds < 60:
        return f"{seconds:.3g} s"
    minutes, seconds = divmod(round(seconds), 60)
    return f"{minutes} min {seconds} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def _points(points: Sequence[Point]) -> str:
    return " ".join(f"{x:g},{y:g}" for x, y in points)


def _png(content: bytes) -> str:
    return f"data:image/png;base64,{base64.b64encode(content).decode()}"
