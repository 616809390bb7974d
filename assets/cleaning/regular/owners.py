"""Which targets each covariate belongs to."""

import pandas as pd

from cyclecast.assets.cleaning.regular.roles import STATIC
from cyclecast.assets.ingestion.names import plain
from cyclecast.assets.profile import Layout
from cyclecast.models.errors import UserError


def target_owners(
    targets: pd.DataFrame, covariates: pd.DataFrame, layouts: list[Layout]
) -> pd.Series:
    """The id in each target's name. Beside `site1/irr`, that of `site1/power` is `site1`."""
    owners = targets["owner"].fillna(targets["series_id"])
    if any(len(layout.ids) > 1 for layout in layouts):
        return owners
    prefixes = owners.str.replace("/[^/]*$", "", regex=True)
    with_covariates = covariates["owner"].dropna().unique()
    use_prefix = ~owners.isin(with_covariates) & prefixes.isin(with_covariates)
    return owners.mask(use_prefix & (owners == targets["series_id"]), prefixes)


class Owners:
    """The owners of the targets, and what other tables may know each of them by."""

    def __init__(self, targets: pd.DataFrame, layouts: list[Layout]) -> None:
        self.layouts = layouts
        self.names = pd.Index(targets["owner"].unique())
        self.ids = self._ids_of(targets["column"].iloc[0])
        self.strangers: set[str] = set()  # ids that have covariates, but no target
        self.keys = _parts(self.names.to_series(), self.ids)

    def _ids_of(self, column: str) -> list[str]:
        return next((layout.ids for layout in self.layouts if column in layout.values), [])

    def id_parts(self, were_static: list[str]) -> pd.DataFrame:
        """A store and an item that name a series together are also its attributes."""
        parts = self.keys.set_axis(self.ids, axis=1) if len(self.ids) > 1 else self.keys[[]]
        parts = parts.loc[:, (parts.nunique() > 1) | parts.columns.isin(were_static)].rename_axis(
            "owner"
        )
        return parts.reset_index().melt("owner", var_name="name", value_name="label").dropna()

    def know_by(self, statics: pd.DataFrame) -> None:
        """Weather for each zone reaches the stores through their attribute `zone`."""
        numbers = statics["value"].astype("str").str.removesuffix(".0")
        for name, own in statics["label"].fillna(numbers).groupby(statics["name"]):
            if plain(str(name)) not in self.keys:
                self.keys[plain(str(name))] = own.groupby(statics["owner"]).last()

    def match(self, covariates: pd.DataFrame) -> pd.DataFrame:
        """With a `name`, and a row for each `owner` that reads it, which is blank if all do."""
        if covariates["owner"].isna().all():
            return covariates.assign(name=covariates["column"])
        groups = covariates.groupby(["column", covariates["owner"].isna()], sort=False)
        matched = [self._match(own, str(own["column"].iloc[0])) for _, own in groups]
        rows = pd.concat(matched, ignore_index=True)
        return rows.astype({"owner": "str", "name": "str"})

    def _match(self, own: pd.DataFrame, column: str) -> pd.DataFrame:
        own, ids = own.assign(name=column), self._ids_of(column)
        if own["owner"].isna().all():
            return own
        if (direct := own["owner"].isin(self.names)).any():
            self.strangers.update(own["owner"][~direct & (own["role"] != STATIC)])
            return own[direct]
        keys = list(map(plain, ids))
        if not keys or not set(keys) <= set(self.keys):
            # Weather stations beside one load: each is a covariate of its own.
            return own.assign(name=column if len(own) == 1 else own["series_id"], owner=None)
        ours = self.keys[keys].dropna().rename_axis("_owner").reset_index()
        found = _parts(own["owner"], ids).reset_index(names="_row").merge(ours)
        if found.empty:
            raise UserError(
                f"No {' and '.join(ids)} that has {column!r}, such as {own['owner'].iloc[0]!r}, is "
                f"among those of the targets, such as {self.names[0]!r}. Spell them alike."
            )
        return own.loc[found["_row"]].assign(owner=found["_owner"].to_numpy())


def _parts(owners: pd.Series, ids: list[str]) -> pd.DataFrame:
    """A column for each id. They end the name, which may begin with its file's."""
    parts = owners.str.split("/")
    whole = parts.str.len() >= len(ids)
    cells = {plain(name): parts.str[at - len(ids)].where(whole) for at, name in enumerate(ids)}
    return pd.DataFrame(cells, index=owners.index, dtype="str")
