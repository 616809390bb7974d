"""The application, and the options that its commands share."""

from datetime import datetime
from typing import Annotated

import typer

app = typer.Typer(
    help="From raw price and load series to nightly forecasts that never see the future.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

Name = Annotated[str, typer.Argument(help="A dataset in cyclecast.toml, or a trial: NAME@N.")]
AnyName = Annotated[str | None, typer.Argument(help="A dataset. Without one, each in turn.")]
Set = Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Any setting.")]
Day = Annotated[datetime, typer.Option(formats=["%Y-%m-%d"])]


@app.callback()
def _log_to_terminal() -> None:
    import logging

    logger = logging.getLogger("cyclecast")
    logger.handlers, logger.propagate = [logging.StreamHandler()], False
    logger.setLevel(logging.INFO)


def as_settings(pairs: list[str] | None) -> dict[str, str]:
    for pair in pairs or []:
        if "=" not in pair:
            raise typer.BadParameter(f"{pair!r} is not KEY=VALUE.", param_hint="--set")
    return dict(pair.split("=", 1) for pair in pairs or [])
