"""Fills a page's template. Everything that goes into one is escaped."""

import base64
from pathlib import Path
from typing import Any

import jinja2
import msgspec
import pandas as pd
from markupsafe import Markup
from matplotlib.figure import Figure

from cyclecast.assets import plots
from cyclecast.assets.wording import cell, when
from cyclecast.models.data.timeline import Timeline

TEMPLATES = Path(__file__).with_name("templates")


def render(template: str, timeline: Timeline | None = None, **values: Any) -> str:
    """With a `timeline`, stored times are shown on its clock."""

    def local(value: Any) -> Any:
        if timeline and isinstance(value, pd.Timestamp):
            return timeline.local_moment(value)
        return value

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"image": _image, "json": _json}
    environment.filters["when"] = lambda time: when(local(pd.Timestamp(time))) if time else ""
    environment.filters["cell"] = lambda value, layout=None: _cell(local(value), layout)
    environment.filters["sentence"] = lambda text: text[:1].upper() + text[1:]
    environment.globals["verbatim"] = lambda name: Markup((TEMPLATES / name).read_text("utf-8"))
    return environment.get_template(template).render(values)


def _cell(value: Any, layout: str | None) -> str:
    if pd.isna(value):
        return "–"
    return layout.format(value) if layout else cell(value)


def _json(value: Any) -> Markup:
    """For a script element, which no text in it can close. NaN becomes null."""
    return Markup(msgspec.json.encode(value).decode().replace("<", "\\u003c"))


def _image(figure: Figure) -> str:
    return f"data:image/svg+xml;base64,{base64.b64encode(plots.svg(figure)).decode()}"
