"""Each row's product, from its `product` cell and the columns that say put or call, and the exercise."""

import difflib
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, fields

import numpy as np
import pandas as pd

from pricing_nn.books.reading.columns import RESERVED, Columns, field_keys
from pricing_nn.books.sheet import Sheet, alike
from pricing_nn.books.words import canonical, words_of
from pricing_nn.contracts import Payoff, products
from pricing_nn.errors import InvalidInput
from pricing_nn.markets import GBM, Market

_RIGHTS = {"call": "call", "calls": "call", "c": "call", "put": "put", "puts": "put", "p": "put"}
_STYLES = {
    **dict.fromkeys(["european", "euro", "eur", "eu", "e"], "european"),
    **dict.fromkeys(["american", "amer", "am", "a"], "american"),
    **dict.fromkeys(["bermudan", "bermuda", "berm", "b"], "bermudan"),
}
# Words that are true only of a product with one of these in its name.
_FEATURES = {
    **{word: (word,) for word in ("asian", "lookback", "basket", "quanto", "phoenix", "cliquet", "touch")},
    **dict.fromkeys(["digital", "binary"], ("nothing", "digital", "binary")),
    **dict.fromkeys(["autocall", "autocallable"], ("autocall", "autocallable", "phoenix")),
    **dict.fromkeys(
        ["barrier", "knock", "knockout", "knockin"],
        ("barrier", "autocallable", "phoenix", "convertible", "touch"),
    ),
    "heston": ("heston",),
}
_NEUTRAL = {"option", "options", "opt", "vanilla", "plain", "style", "otc", "listed", "equity", "index"}
_JOINING = {"and", "up", "down", "in", "out", "one", "no", "double"}
_HEDGES = dict.fromkeys(["stk", "stocks", "share", "shares", "etf"], "stock") | {"fwd": "forward"}
_FUTURES = {"fut", "future", "futures"}


@dataclass(frozen=True)
class Product:
    payoff: type[Payoff]
    exercise: str
    market: type[Market] = GBM  # under which its rows are booked

    @property
    def name(self) -> str:
        prefix = "" if self.exercise == "european" else f"{self.exercise}_"
        return prefix + self.payoff.product()

    def contradicts(self, word: str) -> bool:
        own = self.payoff.product().split("_")
        if word in own or word == self.market.name():
            return False
        if word in _RIGHTS:
            return _RIGHTS[word] not in own
        if word in _STYLES:
            return _STYLES[word] != self.exercise
        return word in _FEATURES and set(own).isdisjoint(_FEATURES[word])


class Catalogue:
    """The products that a book may name: those built in, and the user's `payoffs`."""

    def __init__(self, payoffs: Collection[type[Payoff]]) -> None:
        self.products = {canonical(name): Product(*entry) for name, entry in products(tuple(payoffs)).items()}

    def find(self, cell: str, descriptions: Mapping[str, str]) -> Product:
        """`descriptions` has the row's cells that may say put or call, or the exercise, by their headers."""
        if not cell:
            raise InvalidInput("product is missing. Fill it in.")
        style, stem = self._split_style(canonical(cell))
        taken = field_keys(self.products[stem].payoff) if stem in self.products else set()
        said = {
            header: text for header, text in descriptions.items() if text and canonical(header) not in taken
        }
        words = [word for text in said.values() for word in words_of(text)]
        style = style or next((_STYLES[word] for word in words if word in _STYLES), "")
        right = next((_RIGHTS[word] for word in words if word in _RIGHTS), "")
        if stem not in self.products:
            stem = self._complete(cell, stem, style, right)
        product = Product(self.products[stem].payoff, style or "european")
        for header, text in said.items():
            _check_description(product, header, text)
        for field in fields(product.payoff):
            if canonical(field.name) in map(canonical, RESERVED):
                raise InvalidInput(
                    f"{product.name} has a field {field.name}, which is a column of every book. Rename the field."
                )
        return product

    def _split_style(self, key: str) -> tuple[str, str]:
        """The exercise that a name begins with, if any, and the rest of the name."""
        if key in self.products and self.products[key].exercise == "european":
            return "", key
        style = re.match("(?:european|american|bermudan)?", key)
        return (style[0], key[style.end() :]) if style else ("", key)

    def _complete(self, cell: str, stem: str, style: str, right: str) -> str:
        """The name of a payoff from a part of it, such as barrier, option or P."""
        if stem in ("c", "p", "", "option", "opt", "vanilla") and canonical(cell):
            right = _RIGHTS.get(stem, right)
            if not style:
                name = right or "put"
                raise InvalidInput(
                    f"product {cell!r:.40} does not say whether it is European or American. "
                    f"Write {name} or american_{name}, or add a column exercise."
                )
            stem = ""
        if stem + right in self.products:
            return stem + right
        if f"{stem}call" in self.products and canonical(cell):
            raise InvalidInput(
                f"product {cell!r:.40} does not say whether it is a put or a call. Add that, or a column option_type."
            )
        if stem in _HEDGES:
            return _HEDGES[stem]
        if stem == "equity":
            raise InvalidInput(
                f"product {cell!r:.40} could be an option or shares. Write stock, or the option's name."
            )
        if stem in _FUTURES:
            raise InvalidInput(
                f"product {cell!r:.40} is settled daily, which is not supported. Book it as a forward, which is not."
            )
        names = [product.name for product in self.products.values()]
        near = difflib.get_close_matches(cell.lower()[:50], names, 1)
        advice = f"Did you mean {near[0]}?" if near else "docs/products.md lists them."
        raise InvalidInput(f"product {cell!r:.40} is not known. {advice}")


def _check_description(product: Product, header: str, text: str) -> None:
    words = words_of(text)
    if any(map(product.contradicts, words)):
        raise InvalidInput(
            f"{header} is {text!r:.40}, but the product is {product.name}. Correct one of them."
        )
    known = {*_RIGHTS, *_STYLES, *_FEATURES, *_NEUTRAL, *product.name.split("_")}
    if text != "-" and not (words and known.issuperset(words)):
        raise InvalidInput(
            f"{header} is {text!r:.40}. Write put or call, or european, american or bermudan; "
            f'or, if the column is only a note, add --keep "{header}".'
        )


def read_products(sheet: Sheet, columns: Columns, catalogue: Catalogue) -> dict[Product, np.ndarray]:
    """The rows of each product. A row that has none is refused."""
    descriptions = {sheet.table.header(name): sheet.column(name) for name in columns.named("description")}
    names = sheet.column("product")
    found: dict[Product, list[np.ndarray]] = {}
    for rows in alike(np.arange(len(names)), [names, *descriptions.values()]):
        try:
            said = {header: cells[rows[0]] for header, cells in descriptions.items()}
            found.setdefault(catalogue.find(names[rows[0]], said), []).append(rows)
        except InvalidInput as error:
            sheet.refuse(rows, str(error))
    return {product: np.sort(np.concatenate(parts)) for product, parts in found.items()}


def refuse_contradictions(sheet: Sheet, columns: Columns, booked: Mapping[Product, np.ndarray]) -> None:
    """A cell such as "American put" in an unread column gives a wrong product away, whatever its header."""
    for header, codes, cells in unknown_phrases(sheet, columns):
        for product, rows in booked.items():
            for code in cells.keys() & set(np.unique(codes[rows]).tolist()):
                words = words_of(cells[code])
                # A lone letter or EUR could stand for anything.
                telling = [word for word in words if word in {"call", "put", *_STYLES.values(), *_FEATURES}]
                if set(words) <= {*telling, *_NEUTRAL, *_JOINING} and any(map(product.contradicts, telling)):
                    sheet.refuse(
                        rows[codes[rows] == code],
                        f"{header!r} is {cells[code]!r}, but the product is {product.name}. "
                        f'Correct the product or, if the column is only a note, add --keep "{header}".',
                    )


def unknown_phrases(sheet: Sheet, columns: Columns) -> Iterator[tuple[str, np.ndarray, dict[int, str]]]:
    """For each unknown column, and a status: its header, a code for each row's cell, and the cells that are a few words."""
    phrase = re.compile(r"[A-Za-z][A-Za-z &_-]{0,40}")
    statuses = [position for position, key in enumerate(sheet.table.keys) if key == "status"]
    for position in (*columns.unknown, *statuses):
        codes, cells = pd.factorize(sheet.table.column_at(position))
        phrases = {code: cell for code, cell in enumerate(cells) if phrase.fullmatch(cell)}
        if phrases:
            yield columns.unread[position], codes, phrases
