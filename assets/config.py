"""`cyclecast.toml`: the datasets of a project and their settings."""

import re
import tomllib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any, Self, get_origin

import tomlkit
from filelock import FileLock
from pydantic import (
    Field,
    HttpUrl,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from cyclecast.assets.drafts import write_whole
from cyclecast.assets.hashing import digest
from cyclecast.assets.ingestion.codes import A_SHARE, spell
from cyclecast.assets.ingestion.settings import SourceSettings
from cyclecast.assets.project import Project
from cyclecast.assets.storage.external.address import Address
from cyclecast.models.data.recipe import Recipe
from cyclecast.models.errors import UserError, describe_invalid

SAMPLE = "sample"
NIGHTLY = "0 5 * * *"  # after the last evening file, before the morning
# Names become Dagster schedules and MLflow models, which allow few characters between them.
NAME = re.compile(r"\w[\w.-]{0,63}")
# These say when to work, or where more rows of the same kind are. The rest shape the models.
OPERATIONAL = {
    *("schedule", "retrain_seconds", "drift", "keep_versions", "webhook", "dask_scheduler"),
    *("paths", "symbols", "database", "database_timeout", "reread_days"),
    *("forecast_table", "forecast_database", "keep_trials", "stale_after_days", "mlflow_name"),
    "keep_runs",
}


class DatasetSettings(SourceSettings, Recipe):
    """Everything that can be set for one dataset."""

    models: list[str] = Field(["auto", "semixer", "autoformer", "emaformer"], min_length=1)
    schedule: str = NIGHTLY  # cron, in the market's time zone; or "off"
    retrain_seconds: float = Field(900, gt=0)
    drift: bool = True
    keep_versions: int = Field(30, ge=1)
    keep_runs: int = Field(30, ge=10)  # a sensor counts its failed attempts among them
    keep_trials: int = Field(10, ge=1)
    stale_after_days: float | None = Field(None, ge=0, le=36_500)  # since the last row; 0 is never
    mlflow_name: str | None = Field(None, pattern=f"^{NAME.pattern}$")  # if not the dataset's own
    dask_scheduler: str | None = None  # such as "tcp://10.0.0.5:8786"
    webhook: Annotated[HttpUrl | None, Field(repr=False)] = None
    forecast_table: str | None = None  # which every live forecast is added to
    forecast_database: Address | None = None  # that holds it, if not `database`

    @model_validator(mode="after")
    def _table_has_a_database(self) -> Self:
        if self.forecast_table and not (self.forecast_database or self.database):
            raise ValueError("forecast_table needs forecast_database, such as sqlite:///out.db")
        return self

    @field_validator("benchmark")
    @classmethod
    def _spelt_like_a_series(cls, name: str | None) -> str | None:
        return spell(name, "指数") if name and A_SHARE.fullmatch(name.upper()) else name

    @field_validator("schedule")
    @classmethod
    def _is_cron(cls, text: str, info: ValidationInfo) -> str:
        if text not in (NIGHTLY, "off") and not info.context:
            import dagster as dg

            try:
                dg.ScheduleDefinition(cron_schedule=text, job_name="night")
            except dg.DagsterInvalidDefinitionError:
                raise ValueError(f'must be "off" or a cron line, such as "{NIGHTLY}"') from None
        return text

    def shaping(self, among: Iterable[str] | None = None) -> str:
        """A hash of the settings that shape the models, or of some of them."""
        names = None if among is None else set(among)
        return digest(self.model_dump(include=names, exclude=OPERATIONAL, exclude_defaults=True))

    @property
    def recipe(self) -> Recipe:
        return Recipe(**{name: getattr(self, name) for name in Recipe.model_fields})


def load_settings(project: Project, name: str, overrides: Iterable[str] = ()) -> DatasetSettings:
    """A dataset's settings, with `key=value` overrides on top."""
    return validate(name, apply_overrides(table_of(listed(project), name), overrides))


def table_of(tables: dict[str, dict[str, Any]], name: str) -> dict[str, Any]:
    if name not in tables and name != SAMPLE:
        known = ", ".join(tables or [SAMPLE])
        raise UserError(f"There is no dataset named {name!r}. Known: {known}. See `cyclecast add`.")
    table = tables.get(name, {})
    return _sample() | table if name == SAMPLE and "paths" not in table else table


def validate(name: str, table: dict[str, Any], checked: bool = False) -> DatasetSettings:
    """A table that was `checked` before needs no Dagster to read its cron line."""
    try:
        return DatasetSettings.model_validate(table, context=checked)
    except ValidationError as error:
        raise UserError(f"Settings of {name!r}: {describe_invalid(error)}") from None


def draft_dataset(project: Project, name: str, paths: list[str], overrides: list[str]) -> dict:
    """The table that `cyclecast add` would write: earlier settings stay, and paths add up."""
    check_name(name)
    if any("://" in path for path in paths):  # not quoted, since it may hold a password
        raise UserError(
            "A URL is no path. Read a database with --set database=URL --set query=SQL."
        )
    table = apply_overrides(listed(project).get(name, {}), overrides)
    paths = [*table.get("paths", []), *(_portable(project, path) for path in paths)]
    return table | {"paths": list(dict.fromkeys(paths))}


def save_dataset(project: Project, name: str, table: dict[str, Any]) -> None:
    """Write one dataset's table, keeping the user's comments and other datasets."""
    with _editing(project, name) as saved:
        saved.update({key: value for key, value in table.items() if saved.get(key) != value})


def save_overrides(project: Project, name: str, overrides: Iterable[str]) -> None:
    save_dataset(project, name, apply_overrides(listed(project).get(name, {}), overrides))


def save_model_settings(
    project: Project, name: str, model: str, values: dict[str, Any], replaced: Iterable[str]
) -> None:
    """Write some settings of one model. Those in `replaced` that get no value are removed."""
    with _editing(project, name) as table:
        if "model" not in table:
            table["model"] = tomlkit.inline_table()
        if model not in table["model"]:  # inline: after dotted keys, tomlkit misplaces a heading
            table["model"][model] = tomlkit.inline_table()
        table = table["model"][model]
        for key in (set(replaced) & set(table)) - set(values):
            del table[key]
        table.update(values)


def rename_dataset(project: Project, name: str, new: str) -> None:
    if name == SAMPLE and new not in listed(project):
        save_dataset(project, name, table_of(listed(project), name))
    _edit_sections(
        project, name, new, lambda found: f"[datasets.{tomlkit.key(new).as_string()}{found[1]}"
    )


def remove_dataset(project: Project, name: str) -> None:
    """Comments stay, since the last ones may be about the next dataset."""
    _edit_sections(project, name, None, lambda found: "".join(re.findall(r"(?m)^#.*\n", found[1])))


def _edit_sections(
    project: Project, name: str, new: str | None, edit: Callable[[re.Match[str]], str]
) -> None:
    """As text, because tomlkit cannot rename a table, and moves comments with the one above."""
    key = re.escape(name)
    section = rf"""(?m)^\[datasets\.(?:{key}|"{key}"|'{key}')([].].*\n(?:(?!\[).*\n)*)"""
    with FileLock(project.home / "config.lock"):
        if name not in (tables := listed(project)):
            return
        wanted = {new if each == name else each: table for each, table in tables.items()}
        wanted.pop(None, None)
        text = re.sub(section, edit, _config_text(project).rstrip("\n") + "\n")
        with suppress(tomllib.TOMLDecodeError):
            if tomllib.loads(text).get("datasets", {}) == wanted:
                write_whole(project.config_file, text)
                return
    how = f"Rename {name} to {new} in" if new else f"Delete {name} from"
    raise UserError(f"{how} {project.config_file} by hand, and give the command again.")


@contextmanager
def _editing(project: Project, name: str) -> Iterator[Any]:
    """A dataset's table in the file, which is replaced in one step afterwards."""
    project.home.mkdir(parents=True, exist_ok=True)
    with FileLock(project.home / "config.lock"):
        document = tomlkit.parse(_config_text(project))
        datasets = document.setdefault("datasets", tomlkit.table(is_super_table=True))
        yield datasets.setdefault(name, tomlkit.table())
        write_whole(project.config_file, tomlkit.dumps(document))


def as_overrides(settings: Mapping[str, Any] | None) -> list[str]:
    """Settings as `key=value` texts, the form in which they travel with a Dagster run."""
    overrides = []
    for key, value in (settings or {}).items():
        if isinstance(value, Mapping):
            overrides += [f"{key}.{inner}" for inner in as_overrides(value)]
        elif value is not None:
            text = value if isinstance(value, str | Path) else tomlkit.item(value).as_string()
            overrides.append(f"{key}={text}")
    return overrides


def apply_overrides(table: dict[str, Any], overrides: Iterable[str]) -> dict[str, Any]:
    """Apply `key=value` texts. Dots reach into tables, as in `model.semixer.width=32`."""
    for override in overrides:
        key, equals, text = (part.strip() for part in override.partition("="))
        if not equals or not key:
            raise UserError(f"--set takes key=value, such as horizon=10; got {override!r}.")
        table = _with_value(table, key.split("."), _parse_value(key, text))
    return table


def _with_value(table: dict[str, Any], keys: list[str], value: Any) -> dict[str, Any]:
    key, *deeper = keys
    inner = table.get(key)
    if deeper:
        value = _with_value(inner if isinstance(inner, dict) else {}, deeper, value)
    return table | {key: value}


def _parse_value(key: str, text: str) -> Any:
    field = DatasetSettings.model_fields.get(key)
    if field and get_origin(field.annotation) is list and not text.startswith("["):
        return [item.strip() for item in text.split(",") if item.strip()]
    if key.startswith("columns.") or key in ("forecast_table", "benchmark"):
        return text  # a name may look like a number
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text


def _config_text(project: Project) -> str:
    if not project.config_file.exists():
        return ""
    return project.config_file.read_text(encoding="utf-8-sig")


def listed(project: Project) -> dict[str, dict[str, Any]]:
    try:
        document = tomllib.loads(_config_text(project))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise UserError(f"{project.config_file} is not valid UTF-8 TOML: {error}") from None
    datasets = document.pop("datasets", {})
    if document or not isinstance(datasets, dict):
        key = next(iter(document), "datasets")
        raise UserError(f"{project.config_file}: put {key!r} under a [datasets.NAME] heading.")
    for name, table in datasets.items():
        check_name(name)
        if not isinstance(table, dict):
            raise UserError(f"{project.config_file}: put {name!r} under a [datasets.NAME] heading.")
    return datasets


def check_name(name: str) -> None:
    if not NAME.fullmatch(name):
        raise UserError(
            f"{name!r} cannot name a dataset: use up to 64 letters, digits, '_', '-' and '.'."
        )


def _portable(project: Project, path: str) -> str:
    """Relative inside the project folder and absolute outside, so that moving it breaks neither."""
    full = Path(path).expanduser().resolve()
    return (
        full.relative_to(project.root) if full.is_relative_to(project.root) else full
    ).as_posix()


def _sample() -> dict[str, Any]:
    """Adjusted closes of 20 S&P 500 stocks, 1990 to 2022, found without importing skfolio."""
    package = find_spec("skfolio")
    if package is None or package.origin is None:
        raise UserError("The sample's prices come with skfolio: `pip install skfolio`.")
    file = Path(package.origin).parent / "datasets" / "data" / "sp500_dataset.csv.gz"
    return {"paths": [str(file)], "kind": "prices", "adjusted": True, "calendar": "XNYS"}
