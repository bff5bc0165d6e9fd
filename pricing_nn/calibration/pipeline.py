"""From a chain to a fitted market, and to a folder that holds it."""

import datetime
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from pricing_nn.books.words import canonical
from pricing_nn.calibration.chains import read_chain
from pricing_nn.calibration.fit_table import fit_table
from pricing_nn.calibration.folder import NO_CURRENCY, Folder
from pricing_nn.calibration.forwards import Known
from pricing_nn.calibration.heston import fit_heston
from pricing_nn.calibration.model_fit import ModelFit
from pricing_nn.calibration.pricers import check_pricer, fit_through
from pricing_nn.calibration.quotes import Quotes
from pricing_nn.calibration.result import Calibration, surface_of
from pricing_nn.calibration.screening import screen
from pricing_nn.errors import InvalidInput, choose
from pricing_nn.markets.curves import Curve, Dividends
from pricing_nn.markets.local_vol import LocalVol
from pricing_nn.pricer import Pricer
from pricing_nn.settings import LARGEST, check_number

DYNAMICS = ("local_vol", "heston", "rough_bergomi")


def calibrate(
    chain: str | Path | pd.DataFrame,
    underlying: str = "",
    *,
    output: str | Path | None = None,
    date: datetime.date | str | None = None,
    spot: float | None = None,
    rate: float | None = None,
    dividend: float | None = None,
    cash_dividends: Dividends | None = None,
    currency: str | None = None,
    dynamics: str | None = None,
    american: bool = False,
    pricer: Pricer | None = None,
) -> Calibration:
    """Fits a chain of quotes, from a file or a DataFrame: docs/calibration.md.

    `dynamics` is "local_vol" (a surface), "heston" or "rough_bergomi": by default the pricer's, or else the first.
    `date`, `spot`, `rate` and `dividend` (a yield) overrule the chain's. With `output`, the underlying is added to
    that market folder, whose rates and cash dividends are used. Without it nothing is written.

    >>> result = calibrate("chain.csv", "ACME", output="market")  # doctest: +SKIP
    >>> pn.classical_price(contract, result.market, result.spot, maturity=1)  # doctest: +SKIP
    """
    known = _checked(Known(spot, rate, dividend, cash_dividends=cash_dividends))
    quoted = read_chain(chain, date, underlying)
    if american and not quoted.has_prices:
        raise InvalidInput(f"{quoted.name} holds volatilities, and --american is for prices. Leave it out.")
    american = american or quoted.american
    quoted = replace(quoted, american=american)
    dynamics = _dynamics(dynamics, pricer, american)
    folder = None if output is None else Folder(Path(output), underlying, quoted.today)
    sources = {"date": f"{quoted.today}, from {quoted.date_source}"} if quoted.today else {}
    if folder:
        folder.check([] if isinstance(chain, pd.DataFrame) else [Path(chain)])
        known, currency = folder.known(known, currency or quoted.currency)
        if cash_dividends and cash_dividends != known.cash_dividends:
            raise InvalidInput(
                f"cash_dividends are not those of {output}. List them in its dividends.csv instead."
            )
        sources["currency"] = (
            f"{currency}, for none: name it with --currency" if currency == NO_CURRENCY else currency
        )
    if known.cash_dividends:
        sources["cash dividends"] = f"{len(known.cash_dividends.times)} to come"

    screened = screen(quoted, known)
    quotes = screened.quotes
    model = _fit(quotes, dynamics, pricer, american)
    table = fit_table(underlying, screened, model, quoted.has_prices, american)
    result = Calibration(underlying, dynamics, american, model, quotes, table, sources | screened.sources)
    if folder is None:
        return result
    from pricing_nn.calibration import report  # Matplotlib takes most of a second to import

    pages = {"fit.csv": report.fit_csv(result), "report.html": report.report_html(result)}
    models = {dynamics: model.numbers} if model.numbers else {}
    return replace(result, notes=tuple(folder.write(quotes, currency or NO_CURRENCY, models, pages)))


def _fit(quotes: Quotes, dynamics: str, pricer: Pricer | None, american: bool) -> ModelFit:
    if pricer is not None:
        return fit_through(pricer, quotes, american)
    if dynamics == "heston":
        return fit_heston(quotes)
    surface = surface_of(quotes)
    vol = np.asarray(surface.vol(quotes.strike, quotes.maturity))
    return ModelFit(LocalVol(surface), {}, {}, vol, left_out=np.full(len(quotes), ""), evaluations=0)


def _dynamics(name: str | None, pricer: Pricer | None, american: bool) -> str:
    if pricer is not None:
        if not isinstance(pricer, Pricer):
            raise InvalidInput(f"pricer is {pricer!r:.60}. Give a pricer, as from pn.Pricer.load.")
        check_pricer(pricer, american)
    trained = pricer.problem.market.name() if pricer else None
    by_key = {canonical(known): known for known in DYNAMICS} | {"surface": "local_vol"}
    name = name or trained or "local_vol"
    name = by_key.get(canonical(name)) or choose("dynamics", name, dict(zip(DYNAMICS, DYNAMICS)))
    if pricer and trained != name:
        raise InvalidInput(
            f"--dynamics is {name}, but the pricer was trained under {trained}. Leave one out."
        )
    if name == "rough_bergomi" and not pricer:
        raise InvalidInput(
            "Rough Bergomi is fitted through a pricer. Add --pricer, with one from: "
            "pricing-nn train model=mlp asset=call market=rough_bergomi_ranges"
        )
    return name


def _checked(known: Known) -> Known:
    if known.spot is not None:
        check_number("spot", known.spot, strict=True)
    for name, value in (("rate", known.rate), ("dividend", known.dividend)):
        if value is not None:
            check_number(name, value, -LARGEST)
            Curve.of(value).check(name, name)
    return known
