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
from cyclecast.assets.storage import mlflow_store
from cyclecast.assets.storage.tracking import Tracking
from cyclecast.models.errors import UserError

if TYPE_CHECKING:
    from mlflow import MlflowClient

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

    @property
    def recipe(self) -> str:
        return self.tags.get("recipe", "")

    @property
    def trained_through(self) -> str:
        """As text, which sorts like the time itself."""
        return self.tags.get("trained_through", "")

    def __str__(self) -> str:
        return f"version {self.number} ({self.model})"


class Registry:
    def __init__(self, tracking: Tracking) -> None:
        self.tracking, self.name = tracking, tracking.name
        self._loaded: dict[str, Forecaster] = {}

    @property
    def client(self) -> "MlflowClient":
        return self.tracking.client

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
        if self.tracking.embedded:
            return [
                Version(*row) for row in mlflow_store.read_versions(self.tracking.home, self.name)
            ]
        found, token = [], None
        while True:
            page = self.client.search_model_versions(f"name = '{self.name}'", page_token=token)
            found += [_version(version) for version in page]
            if not (token := page.token):
                return sorted(found, key=lambda version: -version.number)

    def version(self, number: int) -> Version:
        if self.tracking.embedded:
            for row in mlflow_store.read_versions(self.tracking.home, self.name, int(number)):
                return Version(*row)
        elif number > 0 and (
            found := _or_none(self.client.get_model_version, self.name, str(number))
        ):
            return _version(found)
        raise UserError(f"{self.name} has no version {number}. See `cyclecast models`.")

    def aliases(self) -> dict[str, int]:
        if self.tracking.embedded:
            return mlflow_store.read_aliases(self.tracking.home, self.name)
        model = self._registered_model()
        return {alias: int(number) for alias, number in (model.aliases if model else {}).items()}

    def set_alias(self, alias: str, number: int | None) -> None:
        if number is None:
            self.client.delete_registered_model_alias(self.name, alias)
        else:
            self.client.set_registered_model_alias(self.name, alias, str(number))

    def tag(self, number: int, key: str, value: str) -> None:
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
        """Drop the weights held in memory."""
        self._loaded.clear()

    def delete(self, version: Version) -> None:
        """Remove the version with its files. The run keeps its settings and metrics."""
        self.client.delete_model_version(self.name, str(version.number))
        artifacts = self.tracking.artifacts(version.run_id)
        for stored in artifacts.list_artifacts():
            artifacts.delete_artifacts(stored.path)
        self._loaded.pop(version.run_id, None)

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
