"""The command line."""

import sys

import typer

from cyclecast.cli import commands, studies  # noqa: F401  (importing them adds them to the app)
from cyclecast.cli.options import app
from cyclecast.startup import escape_what_cannot_be_printed, spare_the_collector


def main() -> None:
    spare_the_collector()
    escape_what_cannot_be_printed()
    try:
        app()
    except Exception as error:
        from cyclecast.models.errors import TrainingError, UserError

        if not isinstance(error, UserError | TrainingError | OSError):
            raise
        typer.secho(f"Error: {error}", err=True, fg="red")
        sys.exit(1)
