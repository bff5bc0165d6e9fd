"""Each model on each asset under each market: it trains, saves, loads and prices, or is refused with advice that works.

Every default run is made ready, and the advice of each refusal is followed. Of those that are accepted, a sample by
`--seed` is trained. It has each model with each of its assets, and with each kind of contract under each of its markets.
`--only` trains all that it picks, by labels such as "pinn call heston_ranges", so `--only .` trains every one.

A run takes two steps, eight test points, and six fixings, monitoring dates or steps of a path.
"""

import re
import tempfile
import time
from argparse import Namespace
from dataclasses import replace
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np

import pricing_nn as pn
from benchmarks.common import at_most, header, one_thread, recipe, row, wanted
from pricing_nn.engines import Effort, reference_price
from pricing_nn.evaluation.report import summary
from pricing_nn.models import MODELS
from pricing_nn.models.live import takes_live_form
from pricing_nn.problem import sample, stream
from pricing_nn.training import Run, TrainerOptions

ASSETS = sorted(path.stem for path in (Path(__file__).parents[2] / "conf/asset").glob("*.yaml"))
CONFIGS = ("default", "gbm_ranges", "heston", "heston_ranges", "rough_bergomi", "rough_bergomi_ranges")
FEW_DATES = 6
TRAINER = TrainerOptions(max_steps=2, test_points=8, progress=False)


def _local_vol():
    strikes, vols = [0.6, 0.8, 1.0, 1.2, 1.5], [0.32, 0.26, 0.22, 0.2, 0.2]
    return pn.LocalVol(pn.Surface.fit(spot=1, maturity=1, strike=strikes, vol=vols, rate=0.03), corr=0.4)


TERMS = {
    "curves": {"vol": pn.Curve([0.1, 2], [0.2, 0.25]), "rate": pn.Curve([0.1, 2], [0.02, 0.03])},
    "cash_dividends": {"cash_dividends": pn.Dividends([0.1, 0.6], [0.01, 0.01])},
    "quanto": {"quanto": pn.Quanto(foreign_rate=0.02, fx_vol=0.1, fx_corr=0.3)},
}
FLAT = {"vol": 0.25, "rate": 0.03, "dividend": 0.0, "corr": 0.4}
# The markets that only Python can give. They take the asset's default domain.
FROM_PYTHON = {name: pn.GBM(**FLAT | terms) for name, terms in TERMS.items()} | {"local_vol": _local_vol()}
MARKETS = (*CONFIGS, *FROM_PYTHON)

_composed = cache(recipe)


def _recipe(choices):
    """From overrides by their keys."""
    market = choices["market"]
    given = {key: value for key, value in choices.items() if value not in ("default", *FROM_PYTHON)}
    made = _composed(" ".join(f"{key}={value}" for key, value in sorted(given.items())))
    if market in FROM_PYTHON:
        return replace(made, problem=replace(made.problem, market=FROM_PYTHON[market]))
    return made


@cache
def _refusal(choices):
    """The message with which the default run is refused, if it is."""
    try:
        Run(_recipe(dict(choices)))
    except pn.PricingError as error:
        return str(error)
    return None


def refusal(choices):
    return _refusal(frozenset(choices.items()))


@cache
def _check_classical(asset, market):
    problem = _recipe({"model": "mlp", "asset": asset, "market": market}).problem
    price = reference_price(sample(problem, 1, stream(1, "combinations")), Effort(100, 64)).value
    assert price.isfinite().all(), f"its classical price is {price}"


def _trade(pricer):
    """Four trades in its domain, as a user's keywords."""
    values = sample(pricer.problem, 4, stream(1, "combinations")).values()
    ranged = {name: values[name] for name in pricer.problem.ranges}
    ranged |= {name: ranged[name].round() for name in ranged.keys() & {"knocked_in", "missed_coupons"}}
    return {word: value.numpy() for word, value in pricer.domain.as_keywords(ranged).items()}


def _check_keywords(choices):
    """That a pricer for ranges of flat numbers takes the market's terms."""
    pricer = pn.Pricer(Run(_recipe(choices | {"market": "gbm_ranges"})).model.surrogate)
    terms = FLAT | TERMS[choices["market"]]
    assert np.isfinite(pricer.price(**_trade(pricer) | terms)).all()


def check_advice(choices):
    """Of a refusal, follows each sentence after the first, with each model that it names."""
    if not (message := refusal(choices)):
        return
    sentences = re.split(r"(?<=\.) ", message)[1:]
    assert sentences, "it gives no advice"
    for sentence in sentences:
        overrides = re.findall(r"([\w.]+)=(\w+(?:\.\d+)?)", sentence)
        for model in [value for key, value in overrides if key == "model"] or [choices["model"]]:
            if overrides and (again := refusal(choices | dict(overrides) | {"model": model})):
                raise AssertionError(f"'{sentence}' leads to: {again}")
        if "classical_price" in sentence:
            _check_classical(choices["asset"], choices["market"])
        if "flat numbers" in sentence:
            _check_keywords(choices)


def _with_few_dates(problem):
    payoff = problem.contract.payoff
    names = {"monitoring_dates", "fixings"} & vars(payoff).keys()
    contract = replace(problem.contract, payoff=replace(payoff, **dict.fromkeys(names, FEW_DATES)))
    return replace(problem, contract=contract)


def _shortened(made):
    """The default run's own form and network, on few points and dates."""
    name, problem = made.model["name"], _with_few_dates(made.problem)
    few = {}
    if name == "mlp" and takes_live_form(problem, {}, {}, {}):
        few = {"n_paths": 1000}
    elif name == "stopping" or (name == "resnet" and not problem.contract.traits):
        few = {"steps": FEW_DATES}
    elif name in ("mlp", "hybrid") and not problem.contract.traits:
        few = {"n_labels": 32}
    optimizer = made.optimizer | {"batch_size": 32}
    return replace(made, problem=problem, model=made.model | few, optimizer=optimizer, trainer=TRAINER)


def check_run(choices, folder):
    trained = Run(_shortened(_recipe(choices))).execute().pricer
    trained.save(folder / "model.pricer")
    pricer = pn.Pricer.load(folder / "model.pricer")
    summary(pricer)
    trade = _trade(pricer)
    prices = pricer.price(**trade)
    assert np.isfinite(prices).all(), f"its prices are {prices}"
    assert np.allclose(prices, trained.price(**trade), rtol=1e-9), "its file gives other prices"
    if "metrics" in pricer.evidence:
        errors = pricer.error(**trade)
    else:  # no engine checks it, so its error is the gap between its bounds
        errors = pricer.evidence["bounds"]["upper"] - pricer.evidence["bounds"]["lower"]
    assert np.isfinite(errors).all(), f"its errors are {errors}"


def _passes(check, choices, *arguments):
    try:
        check(choices, *arguments)
    except Exception as error:
        print(f"FAULT in {' '.join(choices.values())}: {type(error).__name__}: {error}", flush=True)
        return False
    return True


def covering(accepted, seed):
    """Of one model's runs, in a random order, those that bring a new asset, or a new kind of contract to a market."""
    seen = set()
    for index in stream(seed, "combinations").permutation(len(accepted)):
        choices = accepted[index]
        problem = _recipe(choices).problem
        keys = {choices["asset"], (choices["market"], problem.contract.traits, problem.n_assets > 1)}
        if not keys <= seen:
            seen |= keys
            yield choices


def main(options: Namespace) -> None:
    header("model", "combinations", "refused", "accepted", "trained", "faults", "CPU s")
    with tempfile.TemporaryDirectory() as folder, one_thread():
        for model in MODELS:
            start = time.process_time()
            every = [
                {"model": model, "asset": asset, "market": market}
                for asset, market in product(ASSETS, MARKETS)
            ]
            every = [choices for choices in every if wanted(options, " ".join(choices.values()))]
            sound = [choices for choices in every if _passes(check_advice, choices)]
            accepted = [choices for choices in sound if not refusal(choices)]
            chosen = accepted if options.only else list(covering(accepted, options.seed))
            trained = sum(_passes(check_run, choices, Path(folder)) for choices in chosen)
            faults = len(every) - len(sound) + len(chosen) - trained
            counts = len(every), len(sound) - len(accepted), len(accepted), trained
            row(model, *counts, at_most(faults, 0), time.process_time() - start)
