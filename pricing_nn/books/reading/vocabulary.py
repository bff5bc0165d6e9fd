"""Whether a header looks like a term of a trade or a market, by its words or by a near spelling."""

import difflib
from functools import lru_cache

from pricing_nn.books.words import canonical, words_of

OTHER_MODEL = "a number of another model, such as Heston"
HOLDING = "a size or a side"
# Never read as Heston's numbers: theta and rho are Greeks too, and papers differ over the others.
HESTON_SYMBOLS = frozenset({"v0", "kappa", "theta", "xi", "rho"})
HESTON_NAMES = (
    "Heston's columns are variance (v0), mean_variance (theta), reversion (kappa), vol_of_vol (xi) "
    "and spot_vol_corr (rho)."
)

# Each meaning's words. One marked ? is also a word of accounts, as in "fee amount". One marked ! is too
# common to count unless it is the whole header.
_MEANINGS = {
    "a dividend": "dividend div dvd divi yield yld ex !q",
    "a barrier": "barrier barr bar ki ko eki aki dip pdi knock knocked knockin knockout trigger touch touched hit "
    "breach breached protection protected buffer airbag threshold rebate lower upper !level !limit !h",
    "a coupon or an early redemption": "coupon cpn kupon memory missed accrued accrual autocall autocallable "
    "autocalled callable called redemption step stepdown noncall snowball bonus !ac",
    "a cap or a floor": "cap capped ceiling floor floored collar",
    "a gearing": "participation partic leverage gearing ?ratio scale scaling exponent power parity !part !factor !lev",
    "a weight": "weight weighting wgt wght wt !w !allocation",
    "a strike": "strike strk stk moneyness basispreis !k",
    "a currency conversion": "quanto compo fx forex foreign domestic pair",
    OTHER_MODEL: "dynamics heston sabr bergomi kappa xi reversion hurst jump variance skew smile vov volvol "
    "!model !v0 !nu !eta !alpha !beta !lambda !process",
    "a volatility": "volatility vol vola iv ivol sigma stdev !\N{GREEK SMALL LETTER SIGMA}",
    "a correlation": "correlation corr correl covariance !cor !cov",
    "a rate": "?rate interest riskfree rf rfr ir borrow repo carry funding financing discount drift ?spread "
    "hazard recovery compounding daycount sofr libor euribor !r !df !curve !basis !dcc",
    "a fixing or a schedule": "fixing fix ?average ?avg averaging running observation obs observed monitoring "
    "monitored schedule frequency freq reset ?initial init ?min ?max minimum maximum highest lowest realised "
    "realized !s0",
    "a start or an end": "maturity mat expiry expiration expire exp tenor ttm tte dte ?days ?years ?months elapsed "
    "issue issued issuance inception effective start ?payment ?pay delivery termination final "
    "!t !term !end !enddate",
    "a spot or a forward": "spot forward fwd !s !underlyingprice !stockprice",
    "a payoff": "payoff payout ?cash call put exercise american european bermudan asian digital binary lookback",
    HOLDING: "position pos quantity qty qtty qnty quantities !opensize !par !parvalue notional nominal ntl principal face denomination "
    "multiplier mult ?size ?amount ?amt units shares lots contracts ?volume holding side direction buy sell "
    "bought sold long short sign menge anzahl cantidad !count !number !lot !unit",
}


def _marked(mark: str) -> dict[str, str]:
    return {
        word.lstrip("?!"): meaning
        for meaning, words in _MEANINGS.items()
        for word in words.split()
        if (word[0] if word[0] in "?!" else "") == mark
    }


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_SURE = _marked("")
_UNLESS_ACCOUNTS = _marked("?")
_ALONE = _marked("!")
_TERMS = _SURE | _UNLESS_ACCOUNTS
_ACCOUNTS = _set("premium fee fees commission cost margin tax bid ask pnl pl profit hedge fill open daily")
# A header that ends in one of these is about its other words, and holds no term: "vol source", "basket id".
_LABELS = _set(
    "id ids uuid name names comment comments note notes remark remarks memo description desc source desk book "
    "portfolio trader owner sales counterparty cpty client broker account entity issuer ticker symbol isin "
    "cusip sedol ric strategy region country sector tag tags label timestamp by agent"
)
_RISKS = _set("delta gamma vega pnl")
_HARMLESS = _set(
    "marketcap mktcap openinterest positionvalue positionmarketvalue positiondate positionnumber positionref "
    "positionkey costbasisprice frontoffice shortcode"
)
# Words that are spelt much like a term, or like two run together.
_ORDINARY = _set(
    "issuer director directory quality contract contact contacts share shared sort strat stat state star "
    "national potion portion positive posting filing fixed internet internal principle monitor observer "
    "minimal variant various variable variation collateral correction foreigner schema scheduler buff "
    "execution exec excise inspection instance expert export experience finance financial branch party parties "
    "participant creation input output inside outside annex quant stop sale year month revision finding "
    "spreadsheet rest lost digit express contrast tensor particular respect relied raised"
)
_QUALIFIERS = _set(
    "price px level lvl type date dates dt pct percent perc value val flag in out up down implied imp impl "
    "annual ann past last next local global mean of free risk contract lot trade option opt net total num no "
    "per period ref cont atm zero is has"
)
_CURRENCIES = _set("currency ccy curr cur")
_OF_A_QUANTO = _set(
    "underlying und asset settlement settle pay payment payout payoff strike quanto foreign domestic fx"
)


def is_label(header: str) -> bool:
    """Whether it plainly holds an id, a name or a remark."""
    words = words_of(header)
    for preposition in ("on", "of", "for", "about"):
        if preposition in words[1:]:
            words = words[: words.index(preposition, 1)]
    return bool(words) and words[-1] in _LABELS


def resemblance(header: str) -> str | None:
    """What a header looks like, in words that follow "looks like", or None."""
    words = [piece for word in words_of(header) for piece in _pieces(word)]
    whole = canonical(header)
    if not words or is_label(header) or words[-1] in _LABELS | _RISKS or whole in _HARMLESS:
        return None
    for alone in (whole, "".join(words)):
        if alone in _ALONE:
            return _ALONE[alone]
    if _CURRENCIES.intersection(words) and _OF_A_QUANTO.intersection(words):
        return _SURE["quanto"]
    if words[-1] in _CURRENCIES:
        return None
    if {"day", "count"} <= set(words):
        return _SURE["daycount"]
    terms = _SURE if _ACCOUNTS.intersection(words) else _TERMS
    found = {terms[term] for term in map(_nearest, words) if term in terms}
    return next((meaning for meaning in _MEANINGS if meaning in found), None)


def _pieces(word: str) -> list[str]:
    """Two words that were run together, as in divyield, or else the one."""
    if word not in _TERMS and word.removesuffix("s") not in _ORDINARY:
        for cut in range(2, len(word) - 1):
            pair = [word[:cut], word[cut:]]
            if all(
                piece in _TERMS or piece in _QUALIFIERS or piece in _LABELS | _CURRENCIES for piece in pair
            ):
                return pair
    return [word]


@lru_cache(4096)
def _nearest(word: str) -> str | None:
    """The term that a word is, holds or misspells."""
    for form in (word, word.removesuffix("s")):
        if form in _TERMS:
            return form
        if form in _ORDINARY | _LABELS | _QUALIFIERS | _ACCOUNTS:
            return None
    for term in _TERMS:
        if len(term) >= 6 and term in word:
            return term
    # People seldom mistype the first letter, and most words that differ in it are other words: field, height.
    candidates = [term for term in _TERMS if term[0] == word[0]]
    for term in candidates:
        if sorted(term) == sorted(word) and sum(a != b for a, b in zip(term, word)) == 2:
            return term
    longer = [term for term in candidates if len(term) >= 5]
    return next(iter(difflib.get_close_matches(word[:40].removesuffix("s"), longer, 1, 0.82)), None)
