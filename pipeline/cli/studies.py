"""The commands that study a dataset or a model."""

import json
from pathlib import Path
from typing import Annotated, Literal

import typer

from cyclecast.cli.options import Day, Name, Set, app, as_settings


@app.command()
def replay(
    name: Name,
    start: Day,
    end: Day,
    retrain_every: Annotated[
        int, typer.Option(min=0, help="Nights between refits; 0 is never.")
    ] = 60,
    set_: Set = None,
) -> None:
    """Run the nightly loop over past dates, from models that saw only earlier rows."""
    from cyclecast import api
    from cyclecast.cli import terminal

    events, scores = api.replay(
        name, start, end, retrain_every=retrain_every, settings=as_settings(set_)
    )
    terminal.show_replay(name, events, scores)


@app.command()
def audit(name: Name = "sample", set_: Set = None) -> None:
    """Check that nothing sees the future, with this dataset's rows and settings."""
    from cyclecast import api
    from cyclecast.cli import terminal
    from cyclecast.models.errors import UserError

    findings = api.audit(name, settings=as_settings(set_))
    terminal.show_table(
        findings.replace({"passed": {True: "yes", False: "NO"}}), f"Audit of {name}"
    )
    if failed := findings["check"][~findings["passed"]].unique().tolist():
        raise UserError(f"The audit failed: {', '.join(failed)}.")
    terminal.say("The audit passed.")


@app.command()
def bench(
    file: Path,
    model: Annotated[str, typer.Option(help="A model's name, or a .py file.")],
    horizon: int = typer.Option(...),
    lookback: Annotated[int | None, typer.Option(help="Without one, the model's own.")] = None,
    split: Annotated[
        Literal["auto", "ett", "ratio"], typer.Option(help="12/4/4 months, or 70/10/20.")
    ] = "auto",
    preset: Annotated[str, typer.Option(help="default or paper.")] = "default",
    part: Annotated[
        Literal["test", "valid"], typer.Option(help="Choose settings on valid.")
    ] = "test",
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    set_: Set = None,
) -> None:
    """Score one model by the published long-horizon protocol, and log it to MLflow."""
    from cyclecast.bench import run_bench
    from cyclecast.cli import terminal

    settings = {"horizon": horizon} | ({} if lookback is None else {"lookback": lookback})
    result = run_bench(file, model, settings | as_settings(set_), split, preset, part)
    typer.echo(json.dumps(result)) if as_json else terminal.show_figures(result.items())


@app.command()
def tune(
    name: Name = "sample",
    model: Annotated[str | None, typer.Option(help="Without one, the first of `models`.")] = None,
    trials: Annotated[int, typer.Option(min=1)] = 20,
    seconds: Annotated[float, typer.Option(help="No trial starts after this.")] = 600,
    write: Annotated[bool, typer.Option("--write", help="Save the winner's settings.")] = False,
    set_: Set = None,
) -> None:
    """Search a model's settings on validation, and log each trial to MLflow."""
    from cyclecast import api
    from cyclecast.cli import terminal

    table = api.tune(
        name, model, trials=trials, seconds=seconds, write=write, settings=as_settings(set_)
    )
    terminal.show_table(table, f"Trials on {name}, best first. A blank is the preset's value")


@app.command()
def explain(
    name: Name = "sample",
    model: Annotated[
        str | None, typer.Option(help="Without one, the champion's factors and each network.")
    ] = None,
    version: Annotated[int | None, typer.Option(help="Without one, the model's latest.")] = None,
    series: Annotated[str | None, typer.Option(help="Without one, the longest.")] = None,
    origin: Annotated[
        str | None, typer.Option(help="A local date or time. Without, the last.")
    ] = None,
    threshold: Annotated[
        float | None, typer.Option(min=0, max=1, help="An anchor that scores less is an anomaly.")
    ] = None,
    ablation: Annotated[bool, typer.Option(help="Train seven variants of emaformer.")] = True,
    out: Annotated[Path | None, typer.Option(help="A folder. Without one, explain-NAME.")] = None,
) -> None:
    """Show what drove a score, and what a network did: a page, with its tables and pictures."""
    from cyclecast import api
    from cyclecast.cli import terminal

    explained = api.explain(
        name,
        model,
        version=version,
        series=series,
        origin=origin,
        threshold=threshold,
        ablation=ablation,
    )
    for finding in explained.findings:
        terminal.say(finding)
    terminal.say(f"Wrote {explained.save(out or Path(f'explain-{name}'))}")
