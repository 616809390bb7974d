"""Finds a model by name: a file of ours, or a user's own `.py` file."""

import hashlib
import importlib
import pkgutil
import sys
from collections.abc import Iterable
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

from pydantic import ValidationError

from cyclecast.models import classical, networks
from cyclecast.models.errors import UserError, describe_invalid
from cyclecast.models.model import Model, Settings, Task

# Each needs the extra, and the package, of its own name.
OPTIONAL_MODELS = {"chronos": f"{networks.__name__}.chronos"}
FEATURED = ("auto", "semixer", "semixer_mpmc", "autoformer", "emaformer")


def built_in_models() -> dict[str, str]:
    """The name and the module of each model that needs no extra."""
    return {"auto": "cyclecast.models.ensemble.auto"} | {
        module.name: f"{package.__name__}.{module.name}"
        for package in (classical, networks)
        for module in pkgutil.iter_modules(package.__path__)
        if not module.name.startswith("_") and module.name not in OPTIONAL_MODELS
    }


def is_baseline(name: str) -> bool:
    return name in built_in_models() | OPTIONAL_MODELS and name not in FEATURED


def model_name(reference: str) -> str:
    """`ridge` for "ridge", and `mine` for "folder/mine.py"."""
    return Path(reference).stem


def find_model(reference: str) -> type[Model]:
    if reference.endswith(".py"):
        module = _import_file(Path(reference))
    elif reference in OPTIONAL_MODELS and not find_spec(reference):
        raise UserError(f'{reference} needs an extra: pip install "cyclecast[{reference}]"')
    elif reference in (known := built_in_models() | OPTIONAL_MODELS):
        module = importlib.import_module(known[reference])
    else:
        raise UserError(
            f"There is no model named {reference!r}. Choose from {', '.join(sorted(known))}, "
            "or give the path of a .py file."
        )
    found = [
        item
        for item in vars(module).values()
        if isinstance(item, type) and issubclass(item, Model) and item.__module__ == module.__name__
    ]
    if len(found) != 1:
        raise UserError(f"{reference} must define one subclass of Model; it has {len(found)}.")
    return found[0]


def require_known_models(with_settings: Iterable[str], references: Iterable[str]) -> None:
    known = {*map(model_name, references), *built_in_models(), *OPTIONAL_MODELS}
    for name in set(with_settings) - known:
        raise UserError(f"There are settings for model.{name}, but no model has that name.")


def resolve_settings(reference: str, task: Task, given: dict[str, Any]) -> Settings:
    """The model's preset for this task, with the user's own settings on top."""
    model, name = find_model(reference), model_name(reference)
    given = dict(given)
    preset_name = given.pop("preset", "default")
    preset = model.preset(preset_name, task)
    if preset is None:
        raise UserError(f"{name} has no preset named {preset_name!r}.")
    try:
        return model.Settings.model_validate(preset | given).resolved(task)
    except ValidationError as error:
        raise UserError(f"Settings of {name}: {describe_invalid(error)}") from None


def _import_file(path: Path) -> ModuleType:
    if not path.is_file():
        raise UserError(f"The model file {path} does not exist.")
    if path.stem in built_in_models() | OPTIONAL_MODELS:
        raise UserError(f"Rename {path}: a built-in model is already called {path.stem}.")
    # Named by content, so that two versions of one file can be loaded side by side.
    source = path.read_bytes()
    name = f"cyclecast_user_model_{hashlib.sha256(source).hexdigest()[:16]}"
    if name not in sys.modules:
        module = ModuleType(name)
        module.__file__, module.__dict__["__source__"] = str(path), source
        sys.modules[name] = module
        try:
            exec(compile(source, path, "exec"), module.__dict__)
        except Exception as error:
            del sys.modules[name]
            raise UserError(f"{path} could not be imported: {error!r}") from error
    return sys.modules[name]


def source_of(model: Model) -> bytes | None:
    """The file that a user's model came from, as it was when imported. None for ours."""
    return getattr(sys.modules[type(model).__module__], "__source__", None)
