import pandas as pd
import pytest
from markets import Desk

from cyclecast.assets.trading.paper import paper_portfolio
from cyclecast.models.errors import UserError


def test_orders_follow_the_live_ranks_and_the_paper_portfolio(desk, cli):
    first = desk.call("trades", cash=1e6)
    assert first["rank"].tolist() == [1, 2] and (first.shares % 100 == 0).all()
    assert 0.98e6 < (first.worth + first.cost).sum() <= 1e6
    assert first.ts[0] == desk.times[desk.sessions]

    ranks = desk.call("forecast").query("step == 1").set_index("series_id")["rank"].sort_values()
    held = desk.folder / "held.csv"
    held.write_bytes(
        f'证券代码,股票余额\n{ranks.index[-1][:6]},"1,250"\n{ranks.index[1][:6]},100\n'.encode(
            "gbk"
        )
    )
    assert cli("trades", "cn", "--holdings", held)[0] == 0
    written = pd.read_csv(desk.folder / "trades.csv")
    assert written[["series_id", "side"]].to_numpy().tolist() == [
        [ranks.index[-1], "sell"],
        [ranks.index[0], "buy"],
    ]
    assert written.shares[0] == 1250 and written.worth[1] <= written.worth[0]
    with pytest.raises(UserError, match="code and shares"):
        desk.call("trades", pd.DataFrame({"code": ["600000.SH"], "price": [3]}))

    desk.drop(4)
    desk.call("night")
    paper = desk.call("paper")
    assert paper.index.tolist() == ["backtest", "live"] and paper.sessions["live"] == 3
    assert desk.table("qlib").datetime.drop_duplicates().tolist()[-30:] == list(
        desk.times[desk.sessions - 30 : desk.sessions]
    )
    assert desk.table("holdings").groupby("ts").weight.sum().max() == pytest.approx(1)


@pytest.mark.long
def test_following_the_trades_night_after_night_holds_what_the_portfolio_holds(tmp_path):
    desk = Desk(tmp_path).start(turnover=0.4, top_k=4, folds=0)
    desk.call("run")
    closes = desk.market.bars().pivot(index="date", columns="code", values="close")
    shares, cash, held, sales = pd.Series(0, closes.columns), 1e8, {}, 0
    for _ in range(8):
        mine = shares[shares > 0].rename("shares").reset_index()
        orders = desk.call("trades", mine if len(mine) else None, cash)
        day = desk.times[desk.sessions]
        for order in orders.itertuples():
            bought = order.shares if order.side == "buy" else -order.shares
            shares[order.series_id] += bought
            cash = max(cash - bought * closes.loc[day, order.series_id] - order.cost, 0)
        held[day], sales = set(shares.index[shares > 0]), sales + (orders.side == "sell").sum()
        desk.drop(1)
        desk.call("night")
    on_paper = paper_portfolio(desk.dataset)[0].holdings.groupby("ts").series_id.agg(set)
    assert on_paper.to_dict() == dict(list(held.items())[:-1])  # the last has earned nothing yet
    assert sales > 3
