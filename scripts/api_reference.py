"""Writes docs/api.md from the docstrings of `pricing_nn.__all__`. Run it after changing one of them.

python scripts/api_reference.py
"""

import dataclasses
import inspect
import re
import textwrap
from collections.abc import Callable, Iterator
from pathlib import Path

import pricing_nn as pn

PAGE = Path(__file__).parents[1] / "docs/api.md"
INTRODUCTION = """\
# Python API

Every name here is in `pricing_nn`, imported as `pn`. [The units](README.md#units) are the same everywhere. In shapes, n is the
number of trades and d that of assets. `python scripts/api_reference.py` writes this page from the docstrings."""

# Each group has the names that it lists, and then the rest of its packages'.
GROUPS = {
    "Books": ("price_book solve risk exposure calibrate", "books risks calibration exposures"),
    "Training": ("fit Problem Range live_problem PINN", "problem training"),
    "Pricing": ("Pricer classical_price classical_greeks Estimate Greeks", "pricer simulation"),
    "Markets": ("GBM Heston LocalVol RoughBergomi", "markets"),
    "Contracts": ("Contract European Bermudan American Dates Parameter", "contracts"),
    "Your own parts": ("Payoff PathPayoff Path Running Stepwise Market Diffusion number Kind", ""),
    "Errors": ("PricingError", "errors"),
}
# The members that users call or define. A class's others serve the package itself.
MEMBERS = {
    "Pricer": "load save price error greeks monte_carlo bounds exercise_boundary plot history is_poor follows_its_market",
    "Estimate": "error interval",
    "Simulator": "paths chunks expectation",
    "Surface": "fit vol",
    "MarketData": "load market_for shifted spot rate dividend cash_dividends corr surface fixings exchange_rate",
    "PINN": "pricer",
    "Payoff": "shape is_continuous notional",
    "PathPayoff": "running",
    "Path": "at interest",
    "Stepwise": "advance has_ended past_dates replayed",
    "Market": "shifted_vol",
    "Diffusion": "drift diffusion step",
    "Risk": "save",
    "Exposure": "save",
    "Calibration": "numbers surface warnings",
}
# Classes that users get from a method or a function, or subclass, and do not call.
NOT_CALLED = {"Pricer", "Estimate", "Greeks", "MarketData", "Surface", "Path", "Payoff", "PathPayoff", "Stepwise",
              "Market", "Diffusion"}  # fmt: skip
# Functions whose result is of a class that has no public name.
WITH_A_RESULT = {"risk", "exposure", "calibrate", "note_outcomes"}
# Type aliases can hold no docstring.
ALIASES = {
    "Dates": "A schedule: a count m, for the dates k T / m with k = 1 to m, or the dates themselves in years from today.",
    "Parameter": "A number of a payoff or a market: one value, an array, or for training a `Range`. Inside a payoff, a tensor.",
}


def group_of(name: str) -> str:
    for title, (names, _) in GROUPS.items():
        if name in names.split():
            return title
    package = getattr(pn, name).__module__.split(".")[1]
    for title, (_, packages) in GROUPS.items():
        if package in packages.split():
            return title
    raise LookupError(f"pn.{name} is in no group. Add it, or its package, to GROUPS.")


def names_in(title: str) -> list[str]:
    listed = GROUPS[title][0].split()
    return listed + [name for name in pn.__all__ if name not in listed and group_of(name) == title]


def signature(name: str, function: Callable[..., object]) -> str:
    """Without the annotations, most of which only say that a number may be an array."""
    fields = dataclasses.fields(function) if dataclasses.is_dataclass(function) else ()
    factories = {each.name: each.default_factory for each in fields if callable(each.default_factory)}
    parameters = []
    for each in inspect.signature(function).parameters.values():
        default = factories[each.name]() if each.name in factories else each.default
        if default is dataclasses.MISSING:
            default = ...
        if each.name != "self":
            parameters.append(each.replace(annotation=each.empty, default=default))
    return name + str(inspect.Signature(parameters)).replace("'", '"').replace("Ellipsis", "...")


def markdown(name: str, documented: object) -> str:
    """The docstring, with its examples fenced and its lines of the form "argument: meaning" as a list."""
    text = inspect.cleandoc(documented.__doc__ or "")
    if not text or text.startswith(f"{name}("):  # the second is what a dataclass makes up
        raise LookupError(f"{name} has no docstring.")
    prose, prompt, example = text.partition(">>>")
    prose = re.sub(r"docs/(\w+\.md)", r"[\1](\1)", prose)
    paragraphs = prose.strip().split("\n\n")
    for place, paragraph in enumerate(paragraphs):
        if re.match(r"[a-z_, ]+: ", paragraph) and place > 0:
            paragraphs[place] = re.sub(r"^([a-z_, ]+): ", r"- `\1`: ", paragraph, flags=re.MULTILINE)
    example = re.sub(r" +# doctest:.*", "", example)
    if "\n" in example:
        paragraphs.append(f"```pycon\n{prompt}{example}\n```")
    elif example:
        paragraphs.append(f"Example: `{example.strip()}`")
    return "\n\n".join(paragraphs)


def item(title: str, text: str) -> str:
    return f"- **`{title}`** " + textwrap.indent(text, "  ").lstrip()


def members(kind: type) -> str:
    items = []
    for name in MEMBERS.get(kind.__name__, "").split():
        member = getattr(kind, name)
        items.append(item(signature(name, member) if callable(member) else name, markdown(name, member)))
    return "\n".join(items)


def is_brief(name: str) -> bool:
    """Whether it is one of many alike, which share a list in place of a heading each."""
    return group_of(name) in ("Contracts", "Errors")


def brief(name: str) -> str:
    if name in ALIASES:
        return item(name, ALIASES[name])
    public = getattr(pn, name)
    return item(name if issubclass(public, Exception) else signature(name, public), markdown(name, public))


def entry(name: str) -> Iterator[str]:
    public = getattr(pn, name)
    yield f"### {name}"
    if name not in NOT_CALLED:
        yield f"**`{signature(name, public)}`**"
    yield markdown(name, public)
    if name in WITH_A_RESULT:
        public = inspect.signature(public, eval_str=True).return_annotation
        yield f"**The result.** {markdown(public.__name__, public)}"
    yield members(public)


def reference() -> str:
    parts = [INTRODUCTION]
    for title in GROUPS:
        parts.append(f"## {title}")
        parts.append("\n".join(brief(name) for name in names_in(title) if is_brief(name)))
        parts.extend(part for name in names_in(title) if not is_brief(name) for part in entry(name))
    return "\n\n".join(filter(None, parts)) + "\n"


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
