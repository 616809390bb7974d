"""The report's figures. Series are named in the page's own text, in the reader's fonts."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib import ticker
from matplotlib.figure import Figure

from cyclecast.assets import plots
from cyclecast.assets.plots import ACCENT, ALERT, FAINT, INK, WARM, canvas
from cyclecast.assets.storage import tables
from cyclecast.models.errors import UserError
from cyclecast.report.contents import Contents

FANS, DECOMPOSITIONS, DECOMPOSED_ROWS = 6, 2, 500
FEW_SERIES = 9  # each of so few gets a fan
HALF = 5.6  # inches: a figure that shares its row
EVENT_COLOURS = {"promoted": ACCENT, "refreshed": FAINT, "retrained": FAINT, "rejected": FAINT}


class Charts:
    def __init__(self, contents: Contents, wanted: Sequence[str]) -> None:
        self.contents = contents
        for series_id in set(wanted) - set(contents.series.index):
            raise UserError(f"{contents.name} has no series {series_id!r}.")
        listed = contents.outlook["series"].tolist()
        if len(listed) > FEW_SERIES:
            listed = listed[: FANS // 2] + listed[-FANS // 2 :] if contents.ranks else listed[:FANS]
        forecast = set(contents.forecast["series_id"])
        fans = [each for each in dict.fromkeys([*wanted, *listed]) if each in forecast]
        decomposed = dict.fromkeys([*wanted, *listed[: DECOMPOSITIONS + (len(listed) == 3)]])
        self.fans = [(self._caption(each), self._fan(each)) for each in fans]
        self.decompositions = [(contents.label(each), self._parts(each)) for each in decomposed]
        self.errors, self.coverage = self._errors(), self._coverage()
        curve = contents.of_champion("portfolio")
        self.portfolio = plots.portfolios(curve, width=10) if len(curve) else None
        self.timeline = self._timeline() if len(contents.events) else None

    def _caption(self, series_id: str) -> str:
        label, warning = self.contents.label(series_id), self.contents.warning(series_id)
        return label if warning == self.contents.warning() else f"{label}. {warning}".strip(". ")

    def _rows(self, table: str, series_id: str, count: int) -> pd.DataFrame:
        dataset = self.contents.dataset
        return tables.series_rows(dataset.store, table, series_id, count)

    def _fan(self, series_id: str) -> Figure:
        forecast = self.contents.forecast.query("series_id == @series_id")
        history = self._rows("clean", series_id, max(30, 3 * len(forecast)))
        return plots.fan(history.set_index("ts")["value"], forecast, small=True)

    def _parts(self, series_id: str) -> Figure:
        rows, clean, halts = (
            self._rows(table, series_id, DECOMPOSED_ROWS)
            for table in ("features", "clean", "suspensions")
        )
        # A factor read off rounded adjusted prices wobbles without any action.
        ex_dates = clean["ts"][clean["factor"].pct_change().abs() > 1e-3]
        halts = halts["ts"][halts["ts"] >= clean["ts"].min()]
        return plots.decomposition(rows, self.contents.prices, halts, ex_dates, width=10)

    def _errors(self) -> Figure | None:
        sums = self.contents.live.groupby("origin").sum()
        backtest = self.contents.of_champion("backtest_losses").set_index("origin")["error"]
        lines = {"backtest": (backtest, INK), "live": (sums["error"] / sums["outcomes"], WARM)}
        if not len(backtest) + len(sums):
            return None
        with canvas(width=HALF, height=2.7) as (figure, axes):
            for label, (errors, colour) in lines.items():
                if len(errors):
                    span = max(len(errors) // 30, 1)
                    smooth = errors.rolling(span).mean()[:: max(span // 8, 1)]
                    if span > 1:
                        label += f", mean of {span}"
                    axes.plot(smooth, ".-" if len(errors) < 60 else "-", color=colour, label=label)
            axes.set_ylim(0)
            figure.legend(ncols=2, loc="upper right")
        return figure

    def _coverage(self) -> Figure | None:
        steps = self.contents.of_champion("step_metrics")
        backtest = steps.pivot(index="step", columns="metric", values="value")
        sums = self.contents.live.drop(columns="origin").groupby("step").sum()
        if not len(backtest) + len(sums):
            return None
        with canvas(width=HALF, height=2.7) as (figure, axes):
            for level in (90, 50):
                axes.axhline(level / 100, color=FAINT, linestyle="--")
                if (name := f"coverage_{level}") in backtest:
                    axes.plot(
                        backtest[name], ".-", color=INK, label="backtest" if level == 90 else ""
                    )
                if len(sums):
                    live = sums[f"within_{level}"] / sums["outcomes"]
                    axes.plot(live, ".-", color=WARM, label="live" if level == 90 else "")
            axes.yaxis.set_major_formatter(ticker.PercentFormatter(1, 0))
            axes.xaxis.set_major_locator(ticker.MaxNLocator(integer=True))
            axes.set(ylim=(0, 1.03), xlabel="step")
            figure.legend(ncols=2, loc="upper right")
        return figure

    def _timeline(self) -> Figure:
        events, today = self.contents.events, self.contents.today
        kinds = sorted(set(events["kind"]) | {"drift", "promoted"}, reverse=True)
        with canvas(width=10, height=0.9 + 0.25 * len(kinds)) as (figure, axes):
            for height, kind in enumerate(kinds):
                times, colour = events["ts"][events["kind"] == kind], EVENT_COLOURS.get(kind, ALERT)
                axes.axhline(height, color=FAINT, linewidth=0.3)
                axes.plot(times, np.full(len(times), height), "o", color=colour, markersize=5)
            span = max(today - events["ts"].min(), pd.Timedelta(days=30))
            axes.set(xlim=(today - 1.02 * span, today + 0.02 * span), ylim=(-0.6, len(kinds) - 0.4))
            axes.set_yticks(range(len(kinds)), [kind.replace("_", " ") for kind in kinds])
            figure.subplots_adjust(left=0.09)
        return figure
