"""The seeded trades, as rows of a book. The mix leans to the products that are quick to price."""

from collections.abc import Callable
from functools import partial

import numpy as np

from benchmarks.differential.markets import Draw, rounded
from benchmarks.differential.references.trade import Row

_BARRIER_TYPES = ("down_out", "down_in", "up_out", "up_in")


def _deviation(row: Row) -> float:
    """A ruler for levels: the first asset's standard deviation to maturity, unless that is vast."""
    return min(row["vol"][0] * np.sqrt(row["maturity"]), 0.8)


def _vanilla(product: str, draw: Draw) -> Row:
    draw.choose_twists()
    row = draw.market(1)
    if product.startswith("cash"):
        row["cash"] = draw.pick(1.0, 10.0, 2500.0)
    return row


def _american(product: str, draw: Draw) -> Row:
    draw.choose_twists("low_vol")
    row = draw.market(1)
    if "low_vol" in draw.twists and draw.chance(0.5):  # in the thin layer where it is worth waiting
        layer = min(_deviation(row), row["vol"][0] ** 2 / (abs(row["rate"] - row["dividend"][0]) + 1e-9))
        row["spot"] = rounded([row["strike"] * np.exp(0.5 * layer * draw.rng.normal())], 10)
    return row


def _bermudan(product: str, draw: Draw) -> Row:
    draw.choose_twists("near_date")
    row = draw.market(1)
    return row | {"exercise_dates": draw.schedule(row["maturity"], 2, 4, 12, 50, 100, ends_at_maturity=False)}


def _barrier(product: str, draw: Draw, monitoring: str) -> Row:
    draw.choose_twists("beside_barrier", "rare_hit", *["near_date"] * (monitoring == "discrete"))
    row = draw.market(1) | {"barrier_type": draw.pick(*_BARRIER_TYPES), "monitoring": monitoring}
    clearance = draw.rng.uniform(0.2, 1.8)
    if "rare_hit" in draw.twists:
        clearance = draw.rng.uniform(3, 5)
    if "beside_barrier" in draw.twists:  # and now and then just past it
        clearance = draw.pick(1, 1, 1, -1) * draw.log_uniform(0.002, 0.08)
    side = 1 if row["barrier_type"].startswith("down") else -1
    row["barrier"] = rounded(row["spot"][0] * np.exp(-side * clearance * _deviation(row)), 10)
    if draw.chance(0.35):
        row["rebate"] = rounded(row["strike"] * draw.rng.uniform(0.005, 0.08))
    if monitoring == "discrete":
        row["monitoring_dates"] = draw.schedule(
            row["maturity"], 2, 4, 12, 26, 52, 252, ends_at_maturity=False
        )
    return row


def _lookback(product: str, draw: Draw, monitoring: str) -> Row:
    draw.choose_twists(*["near_date"] * (monitoring == "discrete"))
    row = draw.market(1) | {"monitoring": monitoring}
    spot = row["spot"][0]
    side = 1 if product in ("fixed_lookback_call", "floating_lookback_put") else -1
    if draw.chance(0.65):
        record = spot * np.exp(side * draw.log_uniform(0.1, 2) * _deviation(row))
        row["running_max" if side == 1 else "running_min"] = rounded(record, 9)
    if product.startswith("floating"):
        del row["strike"]
    elif abs(np.log(spot / row["strike"])) < 0.1 * _deviation(row):  # off the kink
        row["strike"] = rounded(spot * np.exp(side * 0.1 * _deviation(row)), 9)
    if monitoring == "discrete":
        row["monitoring_dates"] = draw.schedule(row["maturity"], 2, 4, 12, 31, 52, 252)
    return row


def _asian(product: str, draw: Draw, average: str) -> Row:
    draw.choose_twists("near_date")
    row = draw.market(1) | {"average": average}
    row["fixings"] = draw.schedule(row["maturity"], 2, 4, 12, 12, 36, 52, 252, ends_at_maturity=False)
    if isinstance(row["fixings"], list) and draw.chance(0.25):
        row["fixings"].insert(0, 0.0)
    if product.startswith("asian_strike"):
        del row["strike"]
    return row


def _with_terms(product: str, draw: Draw, row: Row) -> Row:
    """Adds what an exchange, a spread or a basket needs, and leaves it about as near the money."""
    strike, spot = row["strike"], np.array(row["spot"])
    if product.endswith("exchange"):
        del row["strike"]
        if draw.chance(0.4):
            row["quantities"] = rounded(draw.log_uniform(0.3, 3, 2))
            row["spot"] = rounded(spot / row["quantities"], 8)
    elif "spread" in product:
        row["strike"] = rounded(strike * draw.pick(0, *draw.rng.uniform(-0.3, 0.4, 6)))
        row["spot"][0] = rounded(spot[0] * (1 + row["strike"] / strike), 8)
    elif "basket" in product and draw.chance(0.6):
        weights = draw.rng.uniform(0.3, 1.7, len(spot))
        if draw.chance(0.3) and (len(spot) == 2 or not draw.twists):
            weights[-1] = -0.4 * weights[0]
        row["weights"] = rounded(weights / weights.sum(), 6)
    return row


def _several(product: str, draw: Draw, sizes: tuple[int, ...]) -> Row:
    draw.choose_twists("correlation")
    d = draw.pick(*sizes)
    closest = 1e-4 if d == 2 else 5e-3
    return _with_terms(product, draw, draw.market(d) | {"corr": draw.correlations(d, closest)})


def _large_basket(product: str, draw: Draw) -> Row:
    """An extreme one is driven by two or three factors alone, so that its reference is still a quadrature."""
    draw.choose_twists("correlation")
    d = draw.pick(4, 5, 5, 8, 12, 20)
    row = draw.market(d) | {"corr": draw.correlations(d)}
    if draw.twists:
        spread = 0.1 if "correlation" in draw.twists else 1.3
        loadings = np.column_stack([np.ones(d), draw.rng.uniform(-spread, spread, (d, draw.pick(1, 2, 2)))])
        loadings /= np.linalg.norm(loadings, axis=1, keepdims=True)
        row["corr"] = (loadings @ loadings.T)[np.triu_indices(d, 1)].tolist()
    return _with_terms(product, draw, row)


def _large_rainbow(product: str, draw: Draw) -> Row:
    draw.choose_twists("correlation")
    d = draw.pick(4, 5, 5, 7, 10)
    sizes = draw.rng.uniform(*((0.98, 0.998) if "correlation" in draw.twists else (0.2, 0.92)), d)
    return draw.market(d) | {"corr": draw.from_loadings(np.where(draw.rng.random(d) < 0.2, -sizes, sizes))}


def _early_on_several(product: str, draw: Draw) -> Row:
    draw.choose_twists("correlation", *["near_date"] * product.startswith("bermudan"))
    on_two = product.startswith("american") or "spread" in product or "exchange" in product
    d = 2 if on_two else draw.pick(2, 3)
    row = draw.market(d, max_deviation=2) | {"corr": draw.correlations(d, closest=2e-3)}
    if product.startswith("bermudan"):
        row["exercise_dates"] = draw.schedule(row["maturity"], *((4, 9, 24) if d == 2 else (3, 6, 9)))
    return _with_terms(product, draw, row)


def _worst_of(product: str, draw: Draw, d: int) -> Row:
    draw.choose_twists("beside_barrier", "rare_hit", "near_date", *["correlation"] * (d == 2))
    row = draw.market(d)
    strike, maturity, worst = row["strike"], row["maturity"], min(row["spot"])
    # The reference's grid grows with the dates, the assets and their correlations.
    counts = {1: (4, 12, 36), 2: (2, 4, 8, 12, 26), 3: (2, 4, 6)}[3 if "correlation" in draw.twists else d]
    dates = draw.schedule(maturity, *counts)
    ruler = min(max(row["vol"]) * np.sqrt(maturity), 0.5)
    clearance = draw.rng.uniform(3, 4.5) if "rare_hit" in draw.twists else draw.rng.uniform(0.4, 1.5)
    row["barrier"] = rounded(min(worst, strike) * np.exp(-clearance * ruler), 8)
    if "beside_barrier" in draw.twists:
        row["spot"][0] = rounded(row["barrier"] * np.exp(draw.rng.uniform(-0.02, 0.06) * ruler), 8)
    row["monitoring_dates"] = dates
    if product == "autocallable":
        row |= _calls(draw, row, dates, max(counts))
    if d > 1:
        row["corr"] = draw.correlations(d, closest=5e-3)
    return _with_bystander(draw, row) if d > 1 and draw.chance(0.2) else row


def _calls(draw: Draw, row: Row, dates: int | list[float], most_dates: int) -> Row:
    """An autocallable's terms. Its barrier is watched at maturity, on the call dates or thrice as often."""
    strike, maturity = row["strike"], row["maturity"]
    level = strike * (strike / row["barrier"]) ** draw.pick(0, 0, -0.25, 0.12)
    terms = {"coupon": rounded(draw.rng.uniform(0.02, 0.15)), "autocall_level": rounded(level, 8)}
    if draw.chance(0.6):
        terms["elapsed"] = rounded(draw.rng.uniform(0.05, 3))
    if "near_date" in draw.twists and "beside_barrier" not in draw.twists:
        # The first call hangs on the first asset.
        terms["spot"] = rounded([level * np.exp(0.05 * row["vol"][0] * draw.rng.normal())], 8)
        terms["spot"] += [rounded(max(spot, 1.05 * level), 8) for spot in row["spot"][1:]]
    elif maturity <= most_dates / 4 and draw.chance(0.4):
        return terms | {"monitoring_dates": [maturity]}  # and the default call dates
    oftener = [3 * dates] * (
        isinstance(dates, int) and len(row["spot"]) < 3 and "correlation" not in draw.twists
    )
    return terms | {"observation_dates": dates, "monitoring_dates": draw.pick([maturity], dates, *oftener)}


def _with_bystander(draw: Draw, row: Row) -> Row:
    """Adds an asset that is too high ever to be the worst. It follows the first asset, loosely."""
    d = len(row["spot"])
    corr = np.zeros((d + 1, d + 1))
    corr[:d, :d][np.triu_indices(d, 1)] = row["corr"]
    corr[:d, d] = 0.5 * np.append(1, corr[0, 1:d])
    vol = rounded(min(0.2, 0.25 / np.sqrt(row["maturity"])))
    added = {
        "spot": 20 * max(row["strike"], row.get("autocall_level", 0)),
        "vol": vol,
        "dividend": row["rate"],
    }
    lists = {name: [*row[name], value] for name, value in added.items()}
    return row | lists | {"corr": corr[np.triu_indices(d + 1, 1)].tolist()}


def _sides(*stems: str) -> list[str]:
    return [f"{stem}_{side}".lstrip("_") for stem in stems for side in ("call", "put")]


_RAINBOWS = _sides("max", "min")
_ASIANS = _sides("asian", "asian_strike")
_LOOKBACKS = _sides("floating_lookback", "fixed_lookback")
_ON_SEVERAL = ["exchange", *_sides("spread", "basket"), *_RAINBOWS]

# How many in a thousand of each of these products, and what writes them.
_MIX: list[tuple[int, list[str], Callable[[str, Draw], Row]]] = [
    (26, _sides("", "cash_or_nothing", "asset_or_nothing"), _vanilla),
    (40, _sides("american"), _american),
    (25, _sides("bermudan"), _bermudan),
    (45, _sides("barrier"), partial(_barrier, monitoring="continuous")),
    (48, _sides("barrier"), partial(_barrier, monitoring="discrete")),
    (15, _LOOKBACKS, partial(_lookback, monitoring="continuous")),
    (18, _LOOKBACKS, partial(_lookback, monitoring="discrete")),
    (15, _ASIANS, partial(_asian, average="geometric")),
    (18, _ASIANS, partial(_asian, average="arithmetic")),
    (30, ["exchange"], partial(_several, sizes=(2,))),
    (20, _sides("spread"), partial(_several, sizes=(2,))),
    (16, _sides("basket"), partial(_several, sizes=(2, 3))),
    (12, _sides("basket"), _large_basket),
    (16, _RAINBOWS, partial(_several, sizes=(2, 2, 3))),
    (5, _RAINBOWS, _large_rainbow),
    (4, ["autocallable", "worst_of_barrier_put"], partial(_worst_of, d=1)),
    (8, ["autocallable", "worst_of_barrier_put"], partial(_worst_of, d=2)),
    (5, ["autocallable", "worst_of_barrier_put"], partial(_worst_of, d=3)),
    (1, [f"{style}_{name}" for style in ("american", "bermudan") for name in _ON_SEVERAL], _early_on_several),
    (1, ["american_basket_put", "bermudan_max_call"], _early_on_several),
]


def draw_trades(seed: int, n_trades: int) -> list[tuple[Row, list[str]]]:
    """Rows with their twists. Each has its own dice, so a shorter set is the start of a longer one."""
    kinds = [(product, write) for count, products, write in _MIX for product in products * count]
    order = np.random.default_rng(seed).permutation(len(kinds))
    trades = []
    for number in range(n_trades):
        product, write = kinds[order[number % len(kinds)]]
        draw = Draw(np.random.default_rng([seed, 1, number]))
        row = {"product": product} | write(product, draw)
        if len(row["spot"]) == 1:
            row |= {name: row[name][0] for name in ("spot", "vol", "dividend")}
        trades.append((row, sorted(draw.twists)))
    return trades
