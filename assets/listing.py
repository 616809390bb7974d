"""A project's datasets, for work that must go on while `cyclecast.toml` has a mistake in it."""

import json
import shutil
import time
from contextlib import suppress
from typing import Any

from cyclecast.assets import config
from cyclecast.assets.config import DatasetSettings
from cyclecast.assets.drafts import replacing
from cyclecast.assets.project import Project
from cyclecast.models.errors import UserError

VALID_SETTINGS = "valid_settings"  # the folder of the copies
SAVING_SECONDS = 2


class Listing:
    """Reads the file once, and keeps a copy of each dataset's last valid settings."""

    def __init__(self, project: Project) -> None:
        self.project, self._folder = project, project.home / VALID_SETTINGS
        self._problem, self._tables = "", dict[str, dict[str, Any]]()
        copies = sorted(file.stem for file in self._folder.glob("[!.]*.json"))
        try:
            self._tables = config.listed(project)
            if copies and not project.config_file.exists():
                raise UserError(f"{project.config_file} is gone.")
        except (UserError, OSError) as error:
            if not copies:
                raise
            self._problem = str(error)
        self.names = copies if self._problem else list(self._tables or [config.SAMPLE])
        for removed in set(copies) - set(self.names):
            with suppress(OSError):
                # A file that an editor is just saving may be empty or cut short.
                if time.time() - project.config_file.stat().st_mtime > SAVING_SECONDS:
                    (self._folder / f"{removed}.json").unlink()

    def settings(self, name: str) -> tuple[DatasetSettings | None, str]:
        """With what is wrong in the file, in which case they are the last valid ones, if any."""
        copy, problem = self._folder / f"{name}.json", self._problem
        valid = None
        with suppress(OSError, ValueError):
            valid = json.loads(copy.read_bytes()) if name in self.names else None
        if not problem:
            table = config.table_of(self._tables, name)
            text = json.dumps(table, default=str)
            try:
                settings = config.validate(name, table, checked=json.loads(text) == valid)
            except UserError as error:
                problem = str(error)
            else:
                if name in self._tables and json.loads(text) != valid:
                    self._keep(name, text)
                return settings, ""
        if valid is None:
            if name not in self.names:
                raise UserError(problem)
            return None, problem
        settings = config.validate(name, valid, checked=True)
        return settings, f"{problem.rstrip('.')}. Meanwhile {name} runs on its last valid settings."

    def bare_settings(self, name: str) -> DatasetSettings:
        """Enough to tell its webhook that a dataset has never had valid ones, and to remove it."""
        with suppress(UserError):
            table = self._tables.get(name, {})
            return config.validate(
                name, {key: table.get(key) for key in ("webhook", "mlflow_name")}
            )
        return DatasetSettings()

    def _keep(self, name: str, text: str) -> None:
        with suppress(OSError), replacing(self._folder / f"{name}.json") as draft:
            draft.touch()
            shutil.copymode(self.project.config_file, draft)  # it may hold a webhook's secret
            draft.write_text(text, encoding="utf-8")
