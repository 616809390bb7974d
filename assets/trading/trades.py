"""The next session's orders: the backtest's rule, on the live scores and the user's holdings."""

import math
import re
from pathlib import Path

import numpy as np
import pandas as pd

from cyclecast.assets.dataset import Dataset
from cyclecast.assets.forecasts.latest import latest_forecast
from cyclecast.assets.ingestion.codes import COIN
from cyclecast.assets.promotion.champions import current_champion
from cyclecast.assets.storage import results, trading
from cyclecast.assets.trading.holdings import read_holdings
from cyclecast.assets.wording import some
from cyclecast.models.data.design import Design
from cyclecast.models.errors import UserError
from cyclecast.models.evaluation.costs import Costs
from cyclecast.models.evaluation.portfolio import Rule, default_top_k, usual_margin

# By the pattern of a code: the fewest shares of a purchase, and the steps above that.
LOTS = {
    r"68\d{4}\.SH": (200, 1),
    r"[4-9]\d{5}\.BJ": (100, 1),
    r"\d{6}\.S[HZ]": (100, 100),
    COIN.pattern: (1e-6, 1e-6),
    ".*": (1, 1),
}
COLUMNS = ["series_id", "side", "shares", "price", "worth", "cost", "rank", "score"]


def live_rule(dataset: Dataset, design: Design, costs: Costs) -> Rule:
    """That of the champion's backtest."""
    tested = results.scores(dataset.store, "test").get("margin", pd.Series())
    margin = tested.dropna().get(
        current_champion(dataset).model, usual_margin(costs.round_trip(-1), design.hold)
    )
    return Rule(dataset.settings.top_k or default_top_k(design.universe), margin)


def next_trades(
    dataset: Dataset, holdings: pd.DataFrame | Path | None, cash: float
) -> pd.DataFrame:
    """Sales first, then purchases from the best down. Sizes go by the last close."""
    if dataset.rows.profile.kind != "prices":
        raise UserError(f"{dataset.name} holds regular series. Only prices have trades.")
    if not 0 <= cash < math.inf:
        raise UserError("--cash must be a number that is not negative.")
    forecast = _current_forecast(dataset)
    if holdings is None and not cash:
        raise UserError("Give --cash, --holdings or both.")
    names = pd.Index(results.data_extent(dataset.store)["series_id"]).sort_values()
    shares = read_holdings(holdings, names)
    if len(strangers := shares.index.difference(names)):
        dataset.say(f"Not in {dataset.name}, and left as they are: {some(strangers)}.")
    closes = trading.quoted_closes(dataset.store, forecast["origin"].iloc[0])
    if closes.isna().any():
        raise UserError(
            f"The close of {closes.index[closes.isna()][0]} is backward-adjusted (后复权), and "
            "cannot size an order. Add unadjusted or forward-adjusted prices."
        )
    stocks = forecast[["rank", "score"]].reindex(names).assign(price=closes, shares=shares)
    session = forecast["ts"].iloc[0]
    costs = Costs.of(dataset.settings, tuple(names), pd.DatetimeIndex([session]))
    design = dataset.registry.load(current_champion(dataset)).design
    orders = sized_orders(stocks, cash, live_rule(dataset, design, costs), costs)
    if len(too_dear := orders[orders["shares"] == 0]):
        dataset.say(f"The cash buys less than a lot of {some(too_dear['series_id'])}.")
    orders = orders[orders["shares"] > 0].reset_index(drop=True)
    whole = orders[["shares", "rank"]].convert_dtypes()  # but for the shares of coins
    orders = orders.assign(shares=whole["shares"], rank=whole["rank"])
    return orders.assign(ts=session, at=design.trade_at)[["ts", "at", *COLUMNS]]


def _current_forecast(dataset: Dataset) -> pd.DataFrame:
    forecast = latest_forecast(dataset).query("step == 1").set_index("series_id")
    if forecast["stale"].all():
        raise UserError(
            f"The forecast is stale, so no orders are given. {forecast['warning'].iloc[0]}"
        )
    if forecast["score"].nunique() < 2:
        when = dataset.rows.profile.timeline.spelled
        raise UserError(
            f"The champion, {forecast['model'].iloc[0]}, prefers no stock to another at "
            f"{when(forecast['origin'].iloc[0])}, so there is nothing to trade on."
        )
    return forecast


def sized_orders(stocks: pd.DataFrame, cash: float, rule: Rule, costs: Costs) -> pd.DataFrame:
    """`stocks` has each one's `score`, its last `price` if it traded, and the `shares` held."""
    held = (stocks["shares"] > 0).to_numpy()
    sell, buy = rule.orders(
        stocks["score"].to_numpy(float), held, stocks["price"].notna().to_numpy()
    )
    buying, selling = costs.at(0)
    sales = stocks.iloc[sell].assign(side="sell", rate=selling[sell])
    cash += (sales["shares"] * sales["price"] * (1 - sales["rate"])).sum()
    purchases = stocks.iloc[buy].assign(side="buy", rate=buying[buy])
    wanted = rule.stake(cash, held.sum() - len(sell)) / (
        purchases["price"] * (1 + purchases["rate"])
    )
    purchases["shares"] = [_in_lots(str(name), count) for name, count in wanted.items()]
    orders = pd.concat([sales, purchases]).rename_axis("series_id").reset_index()
    worth = orders["shares"] * orders["price"]
    return orders.assign(worth=worth.round(2), cost=(worth * orders["rate"]).round(2))


def _in_lots(code: str, shares: float) -> float:
    fewest, step = next(lot for pattern, lot in LOTS.items() if re.fullmatch(pattern, code))
    return round(float(np.floor(shares / step)) * step, 6) if shares >= fewest else 0.0
