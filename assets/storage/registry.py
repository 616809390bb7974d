"""A dataset's registered model in MLflow: its versions and their aliases."""

import warnings
import zipfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from cyclecast import models
from cyclecast.assets.storage.tracking import Tracking
from cyclecast.models.errors import UserError

if TYPE_CHECKING:
    from cyclecast.models.forecaster import Forecaster

CHAMPION = "champion"
WEIGHTS = "model/artifacts/forecaster"
# cyclecast itself is not among them: each version carries a copy of the code that it needs.
REQUIREMENTS = (
    "mlflow",
    "torch",
    "numpy",
    "pandas",
    "pydantic",
    "safetensors",
    "scipy",
    "bottleneck",
    "cachetools",
    "lightgbm",
    "exchange-calendars",
)


@dataclass(frozen=True)
class Version:
    number: int
    run_id: str
    tags: Mapping[str, str]

    @property
    def model(self) -> str:
        return self.tags.get("model", "unknown")

    def __str__(self) -> str:
        return f"version {self.number} ({self.model})"


class Registry:
    def __init__(self, tracking: Tracking) -> None:
        self.tracking, self.client, self.name = tracking, tracking.client, tracking.name
        self.private = False  # nobody else moves its aliases, so they need not be read again
        self._aliases: dict[str, int] | None = None
        self._versions: dict[int, Version] = {}
        self._loaded: dict[str, Forecaster] = {}

    def register(
        self, run_id: str, forecaster: "Forecaster", tags: Mapping[str, str], description: str
    ) -> Version:
        with TemporaryDirectory() as folder:
            self.tracking.artifacts(run_id).log_artifacts(
                str(_save_pyfunc(forecaster, Path(folder))), "model"
            )
        if self._registered_model() is None:
            self.client.create_registered_model(self.name, description=USAGE.format(name=self.name))
        source = f"{self.client.get_run(run_id).info.artifact_uri}/model"
        created = self.client.create_model_version(
            self.name, source, run_id, dict(tags), description=description
        )
        return _version(created)

    def versions(self) -> list[Version]:
        """Newest first."""
        found, token = [], None
        while True:
            page = self.client.search_model_versions(f"name = '{self.name}'", page_token=token)
            found += [_version(version) for version in page]
            if not (token := page.token):
                return sorted(found, key=lambda version: -version.number)

    def version(self, number: int) -> Version:
        if number not in self._versions:
            found = number > 0 and _or_none(self.client.get_model_version, self.name, str(number))
            if not found:
                raise UserError(f"{self.name} has no version {number}. See `cyclecast models`.")
            self._versions[number] = _version(found)
        return self._versions[number]

    def aliases(self) -> dict[str, int]:
        if self._aliases is None or not self.private:
            model = self._registered_model()
            self._aliases = {alias: int(n) for alias, n in (model.aliases if model else {}).items()}
        return self._aliases

    def set_alias(self, alias: str, number: int | None) -> None:
        self._aliases = None
        if number is None:
            self.client.delete_registered_model_alias(self.name, alias)
        else:
            self.client.set_registered_model_alias(self.name, alias, str(number))

    def tag(self, number: int, key: str, value: str) -> None:
        self._versions.pop(number, None)
        self.client.set_model_version_tag(self.name, str(number), key, value)

    def load(self, version: Version) -> "Forecaster":
        """From the stored files, so that what goes live is what any other process would load."""
        if version.run_id not in self._loaded:
            try:
                self._loaded[version.run_id] = self.tracking.load_weights(version.run_id, WEIGHTS)
            except Exception as error:
                raise UserError(f"{self.name} {version} cannot be loaded: {error}") from error
        return self._loaded[version.run_id]

    def forget(self) -> None:
        """Drop the versions and weights held in memory."""
        self._versions.clear()
        self._loaded.clear()

    def delete(self, version: Version) -> None:
        """Remove the version with its files. The run keeps its settings and metrics."""
        self.client.delete_model_version(self.name, str(version.number))
        artifacts = self.tracking.artifacts(version.run_id)
        for stored in artifacts.list_artifacts():
            artifacts.delete_artifacts(stored.path)
        self._loaded.pop(version.run_id, None)
        self._versions.pop(version.number, None)

    def _registered_model(self) -> Any:
        return _or_none(self.client.get_registered_model, self.name)


USAGE = """Forecasts of a cyclecast dataset. Give the rows of its `clean` table to
`mlflow.pyfunc.load_model("models:/{name}@champion").predict`."""


def _or_none(get: Callable[..., Any], *keys: str) -> Any:
    from mlflow.exceptions import MlflowException

    try:
        return get(*keys)
    except MlflowException as error:
        if error.error_code != "RESOURCE_DOES_NOT_EXIST":
            raise
        return None


def _version(stored: Any) -> Version:
    return Version(int(stored.version), stored.run_id, stored.tags)


def _save_pyfunc(forecaster: "Forecaster", folder: Path) -> Path:
    import mlflow.pyfunc

    weights = folder / "forecaster"
    forecaster.save(weights)
    source = Path(models.__file__).parent
    with zipfile.ZipFile(weights / "cyclecast.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("cyclecast/__init__.py", "")
        for file in sorted(source.rglob("*.py")):
            archive.write(file, Path("cyclecast/models") / file.relative_to(source))
    with warnings.catch_warnings(action="ignore"):  # advice on type hints and input examples
        mlflow.pyfunc.save_model(
            str(folder / "model"),
            python_model=str(Path(__file__).with_name("pyfunc_model.py")),
            artifacts={"forecaster": str(weights)},
            signature=False,
            pip_requirements=[
                f"{name}=={metadata.version(name).split('+')[0]}" for name in REQUIREMENTS
            ],
        )
    return folder / "model"
