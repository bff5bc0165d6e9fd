"""The tables of the differential test, from the lines of `scoring.score` with each one's `trade`."""

import pandas as pd

from benchmarks.common import at_least, at_most, header, row

_WORST_SHOWN = 20


def report(scores: pd.DataFrame) -> None:
    scores = scores.assign(
        within=scores["ratio"] <= 1,
        reached=scores["error"] <= scores["aim"],
        coarse=scores["reference_error"] > scores["error"],
        blunt=scores["reference_error"] > scores["aim"] / 10,
    )
    _by_quantity(scores)
    _by_method(scores)
    _worst(scores)
    trades = scores.drop_duplicates("trade")
    print(
        f"\n{len(trades):,} trades of {trades['product'].nunique()} products, {(trades['twists'] != '').sum()} extreme. "
        f"CPU seconds: {trades['seconds'].sum():.0f}. "
        f"Refused: {at_most((trades['status'] != 'ok').sum(), 0)}"
    )
    for name, lines in zip(("Prices", "Greeks"), _prices_and_greeks(scores)):
        print(
            f"{name}: % within the error {at_least(_percent(lines['within']), 99)}, "
            f"worst miss over the error {at_most(lines['ratio'].max(), 3)}"
        )


def _prices_and_greeks(scores: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    is_price = scores["quantity"] == "price"
    return scores[is_price], scores[~is_price]


def _percent(flags: pd.Series) -> float:
    """Rounded down, so that a failure never shows as 100."""
    return 1000 * int(flags.sum()) // len(flags) / 10


def _by_quantity(scores: pd.DataFrame) -> None:
    print("A reference is too coarse if its error is above ours, and blunt if above a tenth of our aim.\n")
    header(
        "",
        "Compared",
        "Within, %",
        "Worst ratio",
        "Reached aim, %",
        "Too coarse",
        "And blunt",
        "Within, % of the rest",
    )
    for name, lines in scores.groupby("quantity", sort=False):
        judged = lines[~lines["coarse"]]
        row(
            name,
            len(lines),
            _percent(lines["within"]),
            lines["ratio"].max(),
            _percent(lines["reached"]),
            lines["coarse"].sum(),
            (lines["coarse"] & lines["blunt"]).sum(),
            _percent(judged["within"]) if len(judged) else "",
        )


def _by_method(scores: pd.DataFrame) -> None:
    print("\nEach pair is of prices, then of Greeks.\n")
    header("Method", "Trades", "Within, %", "Worst ratio", "Reached aim, %", "Too coarse", "CPU seconds")
    for method, lines in scores.groupby("method"):
        prices, greeks = _prices_and_greeks(lines)
        pairs = [
            (
                _percent(part["within"]),
                part["ratio"].max(),
                _percent(part["reached"]),
                part["coarse"].sum(),
            )
            for part in (prices, greeks)
        ]
        cells = [f"{price:.3g}, {greek:.3g}" for price, greek in zip(*pairs)]
        row(method, len(prices), *cells, f"{prices['seconds'].sum():.1f}")


def _worst(scores: pd.DataFrame) -> None:
    """Each trade's worst line, with a row that `pn.price_book(pd.DataFrame([ROW]), greeks=True)` replays."""
    lines = scores.sort_values("ratio", ascending=False, kind="stable").drop_duplicates("trade")
    outside = lines[~lines["within"]]
    print(f"\n{len(outside)} trades have a figure outside its error.")
    for line in outside.head(_WORST_SHOWN).itertuples():
        found = (
            f"{line.quantity}[{line.asset}] by {line.method} is {line.ours:.16g} +- {line.error:.2g} "
            f"for {line.reference:.16g} +- {line.reference_error:.2g}: ratio {line.ratio:.3g}"
        )
        print(f"\nTrade {line.trade}: {found if line.status == 'ok' else line.status}\n    {line.row}")
