"""What the command line prints."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Table

from cyclecast.assets.forecasts.latest import OF_EVERY_ROW
from cyclecast.assets.health.alerts import STORE_ERRORS, STORE_SECONDS
from cyclecast.assets.project import Project
from cyclecast.assets.storage.cleaned import load_profile
from cyclecast.assets.storage.database import impatient
from cyclecast.assets.storage.tables import read_table
from cyclecast.assets.trials import open_dataset
from cyclecast.assets.wording import cell, did_you_mean, some, when
from cyclecast.models.data.quantiles import is_quantile
from cyclecast.models.errors import UserError
from cyclecast.report.labels import HEADLINES, RANKING, SCORES

if TYPE_CHECKING:
    from cyclecast.assets.profile import Profile

MOST_SERIES, MOST_WARNINGS = 24, 5


def say(text: str, style: str | None = None) -> None:
    _console().print(text, style=style, soft_wrap=True)


def show_table(rows: pd.DataFrame, title: str, numbers: int | None = None) -> None:
    """Columns from `numbers` on are aligned right."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, padding=(0, 1, 0, 0))
    for position, name in enumerate(rows):
        right = numbers is not None and position >= numbers
        table.add_column(str(name), justify="right" if right else "left", overflow="fold")
    for row in rows.itertuples(index=False):
        table.add_row(*map(_cell, row))
    say(f"\n{title}", "bold")
    _console().print(table)


def on_local_clock(name: str, rows: pd.DataFrame, *columns: str) -> pd.DataFrame:
    """With these columns of stored times spelled out, if the dataset or trial has a zone."""
    dataset, profile = open_dataset(Project.at(), name), None
    with suppress(*STORE_ERRORS), impatient(STORE_SECONDS):  # versions are listed without a store
        profile = load_profile(dataset.store.database, dataset.name)
    if not (profile and profile.timeline.timezone):
        return rows
    spelled = profile.timeline.spelled
    return rows.assign(
        **{column: [time and spelled(time) for time in rows[column]] for column in columns}
    )


def show_figures(figures: Collection[tuple[str, Any]]) -> None:
    width = max(len(name) for name, _ in figures)
    for name, value in figures:
        say(f"{name:<{width}}  {_cell(value)}", "yellow" if name == "Warning" else None)


def show_warnings(warnings: list[str]) -> None:
    for warning in warnings:
        say(f"Warning: {warning}", "yellow")


def show_profile(name: str, profile: Profile) -> None:
    say(name, "bold")
    show_figures(profile.describe())
    say(f"Next: cyclecast run {name}", "dim")


def show_leaderboard(name: str, board: pd.DataFrame) -> None:
    show_table(_scores(board, SCORES), f"{name}: test scores, best on validation first", numbers=1)
    if "rank_ic" in board:
        ranking = _scores(board.dropna(subset="rank_ic"), RANKING)
        show_table(ranking, "Ranking, and the best-scored stocks after costs", numbers=1)
    if len(judged := board.dropna(subset="verdict")):
        marks = judged["among_best"].fillna(False).map({True: " *", False: ""})
        show_table(judged[["model", "verdict"]].assign(model=judged["model"] + marks), "Verdicts")
        if marks.any():
            say("* cannot be told from the best (90% model confidence set)", "dim")
    for model, error in board.dropna(subset="error")[["model", "error"]].itertuples(index=False):
        say(f"{model} failed: {error}", "yellow")


def show_forecast(name: str, rows: pd.DataFrame, series: str | None = None) -> None:
    dataset = open_dataset(Project.at(), name)
    first, count = rows.iloc[0], rows["series_id"].nunique()
    source = f"{first['model']}, version {first['version']}"
    timeline = dataset.rows.profile.timeline
    title = f"{name}: forecast from {timeline.spelled(first['origin'])} by {source}"
    rows = rows.assign(
        ts=timeline.local(pd.DatetimeIndex(rows["ts"])), change=rows["forecast"] / rows["last"] - 1
    )
    prices = dataset.rows.target.relative
    skipped = read_table(dataset.store, "skipped").set_index("series_id")["reason"]
    if series is not None:
        reason = skipped.get(series) or did_you_mean(series, rows["series_id"].unique())
        rows = rows[rows["series_id"] == series]
        if rows.empty:
            raise UserError(f"{name} has no forecast of {series!r}. {reason}".strip())
    warned = rows.dropna(subset="warning").groupby("warning")["series_id"].unique()
    if series is None and count > 1:
        rows = _overview(rows, prices)
    levels = list(filter(is_quantile, rows))
    columns = ["series_id", "ts", "step", "last", "forecast", *levels[:1], *levels[1:][-1:]]
    shown = (
        rows[columns].assign(
            change=rows["change"].map("{:+.2%}".format),
            p_rise=rows["p_rise"].map("{:.0%}".format, na_action="ignore"),
            score=rows["score"].map("{:+z.3%}".format, na_action="ignore"),
            rank=rows["rank"].astype("Int32"),
        )
        if prices
        else rows[columns]
    )
    marked = shown["series_id"].mask(rows["stale"], shown["series_id"] + " !")
    show_table(shown.assign(series_id=marked), title, numbers=2)
    if series is None and count > 1:
        say(
            f"{rows['series_id'].nunique()} of {count} series shown. Every step of one: "
            f"--series ID. All rows: cyclecast export {name} forecasts --out FILE",
            "dim",
        )
    for warning, names in warned[:MOST_WARNINGS].items():
        say(f"! {'Every series' if len(names) == count > 1 else some(names)}: {warning}", "yellow")
    if len(warned) > MOST_WARNINGS:
        say(f"! {len(warned) - MOST_WARNINGS} more are in the `warning` column.", "yellow")
    if series is None and len(skipped):
        say(f"No forecast of {some(skipped.index)}. The `skipped` table says why.", "yellow")
    for topic, alert in dataset.health.alerts.items():
        if topic not in OF_EVERY_ROW:
            say(f"Alert: {alert.detail}", "yellow")


def show_trades(name: str, orders: pd.DataFrame, record: pd.DataFrame, out: Path) -> None:
    if len(orders):
        shown = orders.drop(columns=["ts", "at"]).assign(
            shares=orders["shares"].map("{:,.10g}".format),
            worth=orders["worth"].map("{:,.2f}".format),
            score=orders["score"].map("{:+z.3%}".format, na_action="ignore"),
        )
        first = on_local_clock(name, orders[:1], "ts").iloc[0]
        title = f"{name}: orders for the {first['at']} of {when(first['ts'])}"
        show_table(shown, title, numbers=2)
        say("Sell first. For each sale that fails, drop the last purchase.", "dim")
    else:
        say(f"{name}: nothing is worth trading.")
    if len(record):
        layouts = {"sessions": ("sessions", "{:.0f}")} | RANKING
        figures = _scores(record.reset_index(names="model"), layouts).rename(columns={"model": ""})
        show_table(figures, "The same rule so far, after costs", numbers=1)
    say(f"Wrote {out}")


def show_trials(name: str, rows: pd.DataFrame, latest: str | None = None) -> None:
    table = on_local_clock(name, rows[["name", "settings", "rows_through"]], "rows_through")
    if "model" in rows:
        table = table.join(_scores(rows, {each: (SCORES | RANKING)[each] for each in HEADLINES}))
    show_table(table, "The best candidate on validation, live and in each trial: test scores", 4)
    if latest:
        say(
            f"Nothing live has changed. Read this trial as {latest}, as in `cyclecast export "
            f"{latest} backtest --out FILE`. `cyclecast run {latest} --promote` puts it live.",
            "dim",
        )


def show_replay(name: str, events: pd.DataFrame, scores: Mapping[str, float]) -> None:
    notable = events[~events["kind"].isin(["retrained", "recalibrated", "refreshed", "rejected"])]
    show_table(on_local_clock(name, notable[["ts", "kind", "detail"]], "ts"), f"Replay of {name}")
    say("")
    show_figures(scores.items())
    say(f"Every event: cyclecast export {name} replay_events --out FILE", "dim")


def _scores(board: pd.DataFrame, columns: Mapping[str, tuple[str, str]]) -> pd.DataFrame:
    return board[["model"]].assign(
        **{
            label: board[metric].map(layout.format, na_action="ignore")
            for metric, (label, layout) in columns.items()
            if metric in board
        }
    )


def _overview(rows: pd.DataFrame, prices: bool) -> pd.DataFrame:
    """For stocks the ends of the ranking at the last step; for series the first and last step."""
    furthest = rows["step"] == rows["step"].max()
    if not prices:
        shown = rows["series_id"].isin(rows["series_id"].unique()[:MOST_SERIES])
        return rows[shown & (furthest | (rows["step"] == rows["step"].min()))]
    ranked = rows[furthest].sort_values("score", ascending=False, kind="stable")
    half = MOST_SERIES // 2
    return ranked if len(ranked) <= MOST_SERIES else pd.concat([ranked[:half], ranked[-half:]])


def _cell(value: Any) -> str:
    return "-" if pd.isna(value) else cell(value)


def _console() -> Console:
    """Users' text is never read as markup, and a pipe gets whole lines."""
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = 200
    return console
