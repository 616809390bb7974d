"""Writes the morning's page."""

from collections.abc import Sequence
from pathlib import Path

from cyclecast.assets.dataset import Dataset
from cyclecast.assets.drafts import write_whole
from cyclecast.assets.promotion.measure import PRETRAINED_CAVEAT
from cyclecast.models.errors import UserError
from cyclecast.report import attention, charts, lead
from cyclecast.report.contents import Contents
from cyclecast.report.html import render


def write_report(dataset: Dataset, out: Path | None = None, series: Sequence[str] = ()) -> Path:
    """Also attaches the page to the champion's MLflow run."""
    out = out or dataset.project.rows_home / "reports" / f"{dataset.name}.html"
    if out.suffix.lower() not in (".html", ".htm"):
        raise UserError(f"--out must end in .html; got {out.name!r}.")
    contents = Contents(dataset)
    lines = charts.line_charts(contents)
    page = render(
        "report.html",
        contents.profile.timeline,
        it=contents,
        concerns=attention.concerns(contents),
        answered=list(attention.answered(contents)),
        caveat=PRETRAINED_CAVEAT,
        verdict=lead.verdict(contents),
        data=charts.series_data(contents, series) | {"charts": lines},
    )
    write_whole(out, page)
    dataset.tracking.log_file(contents.champion.run_id, "report/report.html", page.encode())
    return out
