"""The commands of daily use. They import their work when they run, so that `--help` is quick."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from cyclecast.cli.options import AnyName, Name, Set, app, as_settings


@app.command()
def add(
    name: Annotated[str, typer.Argument(help="What to call the dataset.")],
    paths: Annotated[list[str] | None, typer.Argument(help="Files, folders or globs.")] = None,
    set_: Set = None,
    reread: Annotated[bool, typer.Option("--reread", help="Pull all rows again.")] = False,
    forget: Annotated[
        list[str] | None, typer.Option(metavar="FILE", help="Undo a file that you have deleted.")
    ] = None,
) -> None:
    """Register files as a dataset, load them, and print what was understood."""
    from cyclecast import api
    from cyclecast.cli import terminal

    profile = api.add(
        name, *(paths or []), settings=as_settings(set_), reread=reread, forget=forget or []
    )
    terminal.show_profile(name, profile)


@app.command()
def rename(name: str, new_name: str) -> None:
    """Give a dataset another name, with its rows, forecasts, versions, trials and runs."""
    from cyclecast import api
    from cyclecast.cli import terminal

    api.rename(name, new_name)
    terminal.say(f"{name} is now {new_name}. If Dagster is running, press Reload definitions.")


@app.command()
def remove(
    name: str, yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False
) -> None:
    """Delete a dataset's settings and all that is stored of it. Its data files stay."""
    from cyclecast import api
    from cyclecast.cli import terminal

    if not yes:
        typer.confirm(f"Delete the rows, forecasts and models of {name} for good?", abort=True)
    api.remove(name)
    terminal.say(f"{name} is removed. If Dagster is running, press Reload definitions.")


@app.command()
def run(
    name: AnyName = None,
    to: Annotated[
        str | None, typer.Option(metavar="TABLE", help="Stop once it is written.")
    ] = None,
    set_: Set = None,
    promote: Annotated[
        bool, typer.Option("--promote", help="Save the settings, and put the result live.")
    ] = False,
) -> None:
    """Materialise the chain, from the files to a champion and its forecast.

    Once there is a champion, --set makes a trial, which changes nothing that is live.
    """
    from cyclecast import api
    from cyclecast.cli import terminal

    def run_one(given: str) -> None:
        terminal.show_warnings(api.run(given, to=to, settings=as_settings(set_), promote=promote))
        each = _where_results_are(given, set_ or [], promote)
        if to in (None, "backtest", "metrics", "champion", "forecasts", "report"):
            terminal.show_leaderboard(each, api.leaderboard(each))
        if to in (None, "forecasts", "report"):
            terminal.show_forecast(each, api.forecast(each))
        else:
            terminal.say(f"{each}: {to} is written.")
        if "@" in each:
            live = each.partition("@")[0]
            terminal.show_trials(live, api.trials(live), each)

    _for_each(name, run_one)


@app.command()
def night(name: AnyName = None) -> None:
    """Do one night's work now, for cron or a task scheduler instead of the Dagster daemon."""
    from cyclecast import api
    from cyclecast.cli import terminal

    _for_each(name, lambda each: terminal.show_warnings(api.night(each)))


@app.command()
def health(name: Annotated[str | None, typer.Argument(help="Without one, all.")] = None) -> None:
    """List what needs a person now, and exit with 1 if anything does."""
    from cyclecast import api
    from cyclecast.cli import terminal

    if len(alerts := api.health(name)):
        terminal.show_table(alerts.assign(since=alerts["since"].dt.floor("s")), "Open alerts")
        raise typer.Exit(1)
    terminal.say("Nothing needs attention.")


@app.command()
def trials(name: Name) -> None:
    """Compare the runs that had unsaved settings with each other, and with the live one."""
    from cyclecast import api
    from cyclecast.cli import terminal

    terminal.show_trials(name, api.trials(name))


@app.command()
def export(
    name: Name,
    table: Annotated[str, typer.Argument(help="Such as clean, features, backtest or forecasts.")],
    out: Annotated[str | None, typer.Option(help="A .csv or .parquet file.")] = None,
    to_table: Annotated[str | None, typer.Option(help="A table of a database instead.")] = None,
    database: Annotated[str | None, typer.Option(help="Without a URL, the dataset's.")] = None,
) -> None:
    """Write one table of a dataset to a file or a database."""
    from cyclecast import api
    from cyclecast.cli import terminal

    rows = api.export(name, table, out, to_table=to_table, database=database)
    terminal.say(f"Wrote {rows:,} rows to {out or to_table}")


@app.command()
def forecast(
    name: Name,
    series: Annotated[str | None, typer.Option(help="Show every step of this one.")] = None,
) -> None:
    """Print the champion's dated forecast past the last row."""
    from cyclecast import api
    from cyclecast.cli import terminal

    terminal.show_forecast(name, api.forecast(name), series)


@app.command()
def trades(
    name: Name,
    holdings: Annotated[Path | None, typer.Option(help="A table of code and shares.")] = None,
    cash: Annotated[float, typer.Option(help="What there is to spend.")] = 0,
    out: Annotated[Path, typer.Option(help="A .csv file.")] = Path("trades.csv"),
) -> None:
    """Write the next session's orders, by the rule of the backtest's portfolio."""
    from cyclecast import api
    from cyclecast.assets.drafts import replacing
    from cyclecast.assets.storage.tables import write_csv
    from cyclecast.cli import terminal
    from cyclecast.models.errors import UserError

    if out.suffix.lower() != ".csv" or (holdings and out.resolve() == holdings.resolve()):
        raise UserError("--out must be a .csv file, and not that of the holdings.")
    orders = api.trades(name, holdings, cash)
    with replacing(out) as draft:
        write_csv(orders, draft)
    terminal.show_trades(name, orders, api.paper(name), out)


@app.command()
def models(name: AnyName = None) -> None:
    """List the registered versions, and what was decided of each."""
    from cyclecast import api
    from cyclecast.cli import terminal

    for each in _names(name):
        versions = terminal.on_local_clock(each, api.models(each), "trained_through")
        terminal.show_table(versions, f"Versions of {each}")


@app.command()
def compare(name: Name, first: int, second: int) -> None:
    """Score two versions on the same rows, which neither has seen."""
    from cyclecast import api
    from cyclecast.cli import terminal

    scores, findings = api.compare(name, first, second)
    scores = terminal.on_local_clock(name, scores.drop(columns="loss"), "from", "to")
    terminal.show_table(scores, f"Versions {first} and {second} of {name}", 5)
    terminal.say("\n".join(["", *findings]))


@app.command()
def promote(name: Name, version: int) -> None:
    """Make a version the champion."""
    from cyclecast import api

    api.promote(name, version)


@app.command()
def rollback(name: Name) -> None:
    """Go back to the champion before this one."""
    from cyclecast import api

    api.rollback(name)


@app.command()
def pin(
    name: Name,
    version: Annotated[int | None, typer.Argument(help="Without one, the champion.")] = None,
    off: Annotated[bool, typer.Option("--off", help="Release the pin.")] = False,
) -> None:
    """Hold a version as the champion against every automatic change."""
    from cyclecast import api

    api.unpin(name) if off else api.pin(name, version)


@app.command()
def report(
    name: Name = "sample",
    out: Annotated[Path | None, typer.Option(help="An .html file.")] = None,
    series: Annotated[list[str] | None, typer.Option(help="Plot this one too.")] = None,
) -> None:
    """Write the morning's page: one HTML file that needs nothing else."""
    from cyclecast import api
    from cyclecast.cli import terminal

    terminal.say(f"Wrote {api.report(name, out, series=series or ())}")


@app.command()
def serve(
    port: Annotated[int, typer.Option(min=1, max=65535)] = 8000,
    host: Annotated[str, typer.Option(help="Any but loopback needs a token.")] = "127.0.0.1",
    token: Annotated[
        str | None, typer.Option(envvar="CYCLECAST_TOKEN", help="The secret that clients send.")
    ] = None,
    cache_seconds: Annotated[float, typer.Option(min=0, help="0 turns the cache off.")] = 300,
) -> None:
    """Answer forecasts over HTTP, from each dataset's champion of the moment."""
    from cyclecast.assets.project import Project
    from cyclecast.serving.server import serve

    serve(Project.at(), host, port, token, cache_seconds)


@app.command()
def ui(
    port: Annotated[int, typer.Option(min=1, max=65535, help="Dagster's.")] = 3000,
    mlflow_port: Annotated[int, typer.Option(min=1, max=65535)] = 5000,
) -> None:
    """Start Dagster, with its schedules and sensors, and MLflow, on loopback. Ctrl-C stops both."""
    from cyclecast.assets.project import Project
    from cyclecast.cli.ui import serve_both

    serve_both(Project.at(), port, mlflow_port)


def _names(name: str | None) -> list[str]:
    from cyclecast.assets.listing import Listing
    from cyclecast.assets.project import Project

    return [name] if name else Listing(Project.at()).names


def _for_each(name: str | None, work: Callable[[str], None]) -> None:
    """Of the named dataset, or of all. One that fails does not cost the others their turn."""
    from cyclecast.assets.project import Project
    from cyclecast.assets.storage.snapshot import publishing
    from cyclecast.models.errors import UserError

    if name:
        return work(name)
    failures = []
    with publishing(Project.at().database):
        for each in _names(None):
            try:
                work(each)
            except Exception as error:
                failures.append(f"{each}: {error if isinstance(error, UserError) else repr(error)}")
        if failures:
            raise UserError("\n".join(failures))


def _where_results_are(name: str, overrides: list[str], promote: bool) -> str:
    from cyclecast.assets.dataset import Dataset
    from cyclecast.assets.project import Project
    from cyclecast.assets.trials import results_name

    base, at, _ = name.partition("@")
    if promote:
        return base
    return f"{base}@last" if at else results_name(Dataset.open(Project.at(), base), overrides)
