"""Prunes old versions that nothing refers to."""

from cyclecast.assets.dataset import Dataset
from cyclecast.assets.promotion.champions import ChampionHistory
from cyclecast.assets.storage import ledger


def prune_versions(dataset: Dataset) -> list[int]:
    """Keep the newest, those with an alias, those that were ever live, and their warm starts."""
    registry = dataset.registry
    versions = registry.versions()
    kept = {version.number for version in versions[: dataset.settings.keep_versions]}
    kept |= {*registry.aliases().values(), *dataset.store.state(ChampionHistory).champions}
    kept |= ledger.live_versions(dataset.store)
    kept |= {int(each.tags.get("warm_start", 0)) for each in versions if each.number in kept}
    pruned = [version for version in versions if version.number not in kept]
    for version in pruned:
        registry.delete(version)
    return [version.number for version in pruned]
