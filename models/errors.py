"""The errors that cyclecast raises on purpose."""

from pydantic import ValidationError


class UserError(Exception):
    """A mistake in the user's data or settings. The message names the cause and the cure."""


class ClusterError(UserError):
    """The workers were lost, which is no model's fault."""


class TrainingError(Exception):
    """One model could not be trained. The other candidates carry on."""


def describe_invalid(error: ValidationError) -> str:
    """Pydantic's findings as one short line that names each setting."""
    problems = []
    for problem in error.errors():
        setting = ".".join(str(part) for part in problem["loc"])
        unknown = problem["type"] == "extra_forbidden"
        cause = "unknown setting" if unknown else problem["msg"].removeprefix("Value error, ")
        problems.append(f"{setting}: {cause}" if setting else cause)
    return "; ".join(problems)
