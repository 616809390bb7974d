"""Asset checks. The blocking ones stop bad data before a model sees it; the others warn."""

import warnings

import dagster as dg

from cyclecast.assets.orchestration import OpenDataset, as_table
from cyclecast.assets.storage import tables
from cyclecast.models.errors import UserError

ERROR, WARN = dg.AssetCheckSeverity.ERROR, dg.AssetCheckSeverity.WARN


def unique_keys(dataset: OpenDataset) -> dg.AssetCheckResult:
    """No series has two rows at one time."""
    from cyclecast.assets.cleaning.checks import repeated_keys

    count = repeated_keys(dataset)
    return _result(f"{count:,} pairs of series and time are repeated." if count else "", ERROR)


def positive_prices(dataset: OpenDataset) -> dg.AssetCheckResult:
    """Every price is above zero."""
    from cyclecast.assets.cleaning.checks import non_positive_prices

    count = non_positive_prices(dataset)
    return _result(f"{count:,} prices are zero or negative." if count else "", ERROR)


def enough_history(dataset: OpenDataset) -> dg.AssetCheckResult:
    """The training, validation and test splits all have windows."""
    from cyclecast.models.targets.kinds import plan

    try:
        plan(dataset.panel, dataset.settings)
    except UserError as error:
        return _result(str(error), ERROR)
    return _result("", ERROR)


def explained_jumps(dataset: OpenDataset) -> dg.AssetCheckResult:
    """No price jumps in a way that suggests a missing split or dividend."""
    count = tables.count_rows(dataset.database, dataset.name, "jumps")
    problem = f"{count:,} jumps have no corporate action to explain them; see the `jumps` table."
    first = as_table(tables.preview(dataset.database, dataset.name, "jumps", 20))
    return _result(problem if count else "", WARN, jumps=first)


def stationary_z(dataset: OpenDataset) -> dg.AssetCheckResult:
    """The augmented Dickey–Fuller test rejects a unit root in z, at 5%."""
    from cyclecast.assets.features.stored import unit_root_p_values

    tested = unit_root_p_values(dataset)
    failed = tested[tested > 0.05]
    problem = f"z may not be stationary in {len(failed)} of {len(tested)} series tested."
    worst = tested.nlargest(10).rename_axis("series_id").reset_index(name="p_value")
    return _result(problem if len(failed) else "", WARN, largest_p_values=as_table(worst))


def define_checks(partitions: dg.PartitionsDefinition) -> list[dg.AssetChecksDefinition]:
    blocking = {unique_keys: "clean", positive_prices: "clean", enough_history: "clean"}
    warning = {explained_jumps: "clean", stationary_z: "features"}
    with warnings.catch_warnings(action="ignore", category=dg.PreviewWarning):
        return [
            dg.asset_check(
                asset=asset,
                description=check.__doc__,
                blocking=check in blocking,
                partitions_def=partitions,
            )(check)
            for check, asset in (blocking | warning).items()
        ]


def _result(
    problem: str, severity: dg.AssetCheckSeverity, **metadata: dg.MetadataValue
) -> dg.AssetCheckResult:
    return dg.AssetCheckResult(
        passed=not problem, severity=severity, description=problem or None, metadata=metadata
    )
