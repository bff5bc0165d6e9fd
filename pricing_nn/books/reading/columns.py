"""What each column of a book is: read, a note, or a look-alike of a term, which must not be ignored."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, fields, replace

import numpy as np

from pricing_nn.books.reading.dynamics import QUANTO, Dynamics, own_greeks
from pricing_nn.books.reading.vocabulary import HESTON_NAMES, OTHER_MODEL, is_label, resemblance
from pricing_nn.books.sheet import Sheet, alike, say_something
from pricing_nn.books.table import Table
from pricing_nn.books.words import canonical, in_words
from pricing_nn.contracts import PAYOFFS, Payoff
from pricing_nn.contracts.dates import is_schedule
from pricing_nn.errors import InvalidInput
from pricing_nn.parameters import KINDS

REQUIRED = ("product", "spot")
# Every product needs these as the book's own, so no payoff's field may have their names.
RESERVED = (
    *REQUIRED,
    *("vol", "rate", "dividend", "corr", "maturity", "expiry", "issue_date"),
    *("underlyings", "initial_fixings", "exercise_dates", "dynamics"),
)
# The columns that may go by several names. A payoff's field of the same name takes the column over.
ROLES = {
    "position": (
        *("position", "positions", "pos", "quantity", "qty", "contracts", "lots"),
        *("number_of_contracts", "no_of_contracts", "num_contracts"),
    ),
    "side": ("side", "buy_sell", "buy_or_sell", "b_s", "long_short", "long_or_short", "l_s", "direction"),
    "multiplier": ("multiplier", "mult", "contract_multiplier", "contract_size", "lot_size", "point_value"),
    "notional": ("notional", "notional_amount", "nominal", "nominal_amount", "face_value", "face_amount"),
    "description": (
        *("option_type", "opt_type", "put_call", "call_put", "put_or_call", "call_or_put"),
        *("c_p", "p_c", "cp_flag", "right", "option_right", "type"),
        *("exercise", "exercise_style", "exercise_type", "option_style", "style"),
    ),
    "knocked_in": ("knocked_in", "knocked_out", "barrier_hit"),
}
CURRENCY = ("currency", "ccy", "trade_currency")  # of a trade; without market data it is only a note
_RESULTS = "pricespread|price|value|method|status|error|dynamicsused|delta|gamma|vega|theta|rho"
_RISK_RESULTS = (  # only beside holding_value, since exchange_rate could be a term elsewhere
    "currencyused|exchangerate|holdingvalue|cash(?:delta|gamma|vega|theta)|var99|es975"
    "|calltimes|callprobabilit(?:y|ies)|knockinprobability|expectedlife"
)


@dataclass(frozen=True)
class Columns:
    """Columns are found by their position in the table."""

    table: Table  # in which a kept column cannot be found by name
    terms: list[str]  # the payoffs' fields that it has
    numeric: set[str]  # every payoff's field that holds numbers
    of_markets: list[str]  # the markets' own fields that it has
    unread: dict[int, str]  # headers
    lookalikes: dict[int, str]  # the unread ones that look like a term, and what they look like
    unknown: list[int]  # the unread ones that look neither like a term nor like an id or a remark

    @classmethod
    def of(
        cls,
        table: Table,
        payoffs: Collection[type[Payoff]],
        dynamics: Dynamics,
        keep: Collection[str] = (),
        also: Collection[str] = (),
    ) -> "Columns":
        """`keep` names the columns that are only notes, and `also` those that the caller reads besides."""
        headers = [header.strip() or f"column {k + 1}" for k, header in enumerate(table.cells.columns)]
        notes = _kept(table, headers, keep) | _profits(table.keys)
        keys = ["" if position in notes else key for position, key in enumerate(table.keys)]
        if "underlying" in keys and "underlyings" not in keys:
            keys[keys.index("underlying")] = "underlyings"
        table = replace(table, keys=tuple(keys))

        known = [field for payoff in (*PAYOFFS.values(), *payoffs) for field in fields(payoff)]
        terms = dict.fromkeys([*(field.name for field in known), "exercise_dates"])
        numeric = {
            f.name
            for f in known
            if f.name in KINDS or "kind" in f.metadata or isinstance(f.default, float) or f.type is float
        }
        roles = {name for names in ROLES.values() for name in names}
        _check_market_fields(dynamics, {*RESERVED, *roles} - {"vol"})
        read = set(map(canonical, {*RESERVED, *terms, *roles, *dynamics.columns, *also}))
        if "type" not in terms and not _says_put_or_call(table):
            read.remove("type")  # a word for too many things, such as OTC or listed
            table = replace(table, keys=tuple("" if key == "type" else key for key in keys))

        unread = {
            position: header
            for position, header in enumerate(headers)
            if table.keys[position] not in read
            and (table.cells.columns[position].strip() or table.column_at(position).any())
        }
        slopes = [canonical(name) for market in dynamics.markets.values() for name in own_greeks(market)]
        compared = [f"(?:price|error){name}" for name in dynamics.markets]
        of_risk = [_RISK_RESULTS] if "holdingvalue" in keys else []
        result = re.compile(f"(?:{'|'.join([_RESULTS, *of_risk, *slopes, *compared])})(?:error)?(?:in)*")
        doubtful = [p for p in unread if p not in notes and not result.fullmatch(keys[p])]
        lookalikes = {p: meaning for p in doubtful if (meaning := resemblance(headers[p]))}
        unknown = [p for p in doubtful if p not in lookalikes and not is_label(headers[p])]
        of_payoffs = [name for name in terms if name in table]
        of_markets = [name for name in dynamics.columns if name in table]
        return cls(table, of_payoffs, numeric, of_markets, unread, lookalikes, unknown)

    def named(self, role: str) -> list[str]:
        """The table's columns that have this role."""
        return [name for name in ROLES[role] if name in self.table]

    def numbers_of(self, payoff: type[Payoff]) -> set[str]:
        """Its fields that hold numbers. A name may hold a word or a switch in one payoff and a number in another."""
        return {
            field.name
            for field in fields(payoff)
            if field.name in self.numeric and not isinstance(field.default, bool | str)
            if field.name != "start" or isinstance(field.default, float) or field.type is float
        }

    def of_numbers(self) -> set[str]:
        """The names of the columns that may be read as numbers."""
        return {
            *KINDS,
            *self.numeric,
            *self.of_markets,
            *filter(is_schedule, self.terms),
            "initial_fixings",
            "past_fixings",
            "dividend_amounts",
            *QUANTO,
            *ROLES["position"],
            *ROLES["multiplier"],
            *ROLES["notional"],
        }


def field_keys(payoff: type[Payoff]) -> set[str]:
    return {canonical(field.name) for field in fields(payoff)}


def _check_market_fields(dynamics: Dynamics, taken: set[str]) -> None:
    for name in dynamics.columns:
        if canonical(name) in map(canonical, taken):
            raise InvalidInput(
                f"A market has a field {name}, which is a column of every book. Rename the field."
            )


def _kept(table: Table, headers: list[str], keep: Collection[str]) -> set[int]:
    kept: set[int] = set()
    for name in [keep] if isinstance(keep, str) else map(str, keep):
        exact = {position for position, header in enumerate(headers) if header == name.strip()}
        spelt = {position for position, header in enumerate(headers) if canonical(header) == canonical(name)}
        if not spelt:
            raise InvalidInput(
                f"--keep names {name!r}, which is no column of {table.name}. Check its spelling."
            )
        kept |= exact or spelt
    left = {key for position, key in enumerate(table.keys) if position not in kept}
    for name in REQUIRED:
        if name in table and name not in left:
            raise InvalidInput(f"--keep names {name!r}, without which no row has a price. Leave it out.")
    return kept


def _profits(keys: tuple[str, ...]) -> set[int]:
    """The scenarios' columns in a result: they follow its status, and each has an error."""
    start = next(
        (position for position, key in enumerate(keys) if re.fullmatch("status(in)*", key)), len(keys)
    )
    found = set()
    for position in range(start, len(keys)):
        if error := re.fullmatch(r"(.*)error((?:in)*)", keys[position]):
            profits = {p for p in range(start, len(keys)) if keys[p] == error[1] + error[2]}
            found |= profits | {position} if profits else set()
    return found


def _says_put_or_call(table: Table) -> bool:
    columns = (table.column_at(position) for position, key in enumerate(table.keys) if key == "type")
    return any(re.search(r"(?im)^[cp]$|\b(call|put)s?\b", "\n".join(set(cells))) for cells in columns)


def refuse_lookalikes(sheet: Sheet, columns: Columns, lookalikes: Mapping[int, str], can_keep: bool) -> None:
    """Each row that fills one, with a message that names all that it fills."""
    filled = {position: say_something(sheet.table.column_at(position)) for position in lookalikes}
    if not filled:
        return
    for rows in alike(np.arange(len(sheet.table)), filled.values()):
        found = [position for position, mask in filled.items() if mask[rows[0]]][:5]
        if not found:
            continue
        headers: dict[str, list[str]] = {}
        for position in found:
            headers.setdefault(lookalikes[position], []).append(f"{columns.unread[position]!r:.60}")
        causes = " and ".join(
            f"{in_words(names)} {'looks' if len(names) == 1 else 'look'} like {meaning}"
            for meaning, names in headers.items()
        )
        options = " ".join(f'--keep "{columns.unread[p]:.60}"' for p in found)
        subject = "the column" if len(found) == 1 else "the columns"
        way_out = f"add {options}" if can_keep else "remove it"
        advice = "Give a term its name from docs/book_files.md, if it is supported."
        if OTHER_MODEL in headers:
            advice += f" {HESTON_NAMES}"
        sheet.refuse(
            rows, f"{subject} {causes}, and would be ignored. {advice} If it is only a note, {way_out}."
        )
