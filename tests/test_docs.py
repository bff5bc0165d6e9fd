"""The examples in the docs, run as they are written but on a short budget."""

import doctest
import math
import re
import runpy
import shlex
import shutil
from dataclasses import dataclass

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from cases import ROOT, recipe_for
from doc_examples import FENCE, anchor_of, code, text_at

import pricing_nn as pn
from pricing_nn.cli.main import main
from pricing_nn.problem.live.problem import can_live


@pytest.fixture
def run_python(tmp_path, monkeypatch):
    fit, bounds = pn.fit, pn.Pricer.bounds
    short = {"max_steps": 30, "test_points": 8, "progress": False, "optimizer": {"batch_size": 256}}
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(pn, "fit", lambda *arguments, **options: fit(*arguments, **options | short))
    monkeypatch.setattr(pn.Pricer, "bounds", lambda self, **trade: bounds(self, n_paths=1024, **trade))

    def run(*addresses):
        names = {"__name__": "__main__"}
        exec(code("python", *addresses), names)
        return names

    return run


def test_the_tutorial(run_python, tmp_path):
    shutil.copytree(ROOT / "docs/examples", tmp_path / "docs/examples")
    short = [
        "trainer.max_steps=40",
        "trainer.test_points=64",
        "network.width=12",
        "optimizer.batch_size=2000",
    ]
    tutorial = "tutorial.md#from-training-to-a-priced-book"
    for line in filter(None, code("bash", tutorial).splitlines()):
        arguments = shlex.split(line)[1:]
        extra = {"train": short, "validate": ["--tolerance", "40", "--points", "50"]}.get(arguments[0], [])
        assert main(arguments + extra) == 0, line
    assert pd.read_csv("outputs/prices.csv")["method"].tolist()[-2:] == ["pinn", "conditional_sobol"]
    names = run_python(tutorial)
    assert names["price"] == pytest.approx(
        pn.Pricer.load("outputs/basket5/model.pricer").price(**names["trade"]), abs=4e-4
    )


def test_the_page_on_simulation(run_python):
    final = run_python("simulation.md")["final"]
    assert final.mean(2)[:, 0].tolist() == pytest.approx([100 * math.exp(0.02), 85 * math.exp(0.02)], 0.02)


def test_from_training_to_pricing(run_python):
    sections = ("prices", "monte-carlo", "early-exercise", "classical-prices")
    names = run_python("training.md", *(f"pricing.md#{each}" for each in sections))
    assert names["lower"].value < names["upper"].value


def test_a_users_payoff_from_class_to_reloaded_pricer(run_python):
    names = run_python("payoffs.md")
    cliquet, estimate = names["Cliquet"], names["estimate"]
    true = pn.classical_price(pn.Contract(cliquet()), pn.GBM(0.2, 0.03), 1, 1, tolerance_bp=1)
    assert abs(estimate.value - true.value) < 4 * (estimate.stderr + true.stderr)

    with pytest.raises(pn.BadPricerFile, match=r"payoffs=\[Cliquet\]"):
        pn.Pricer.load("cliquet.pricer")
    edited = type("Cliquet", (cliquet,), {"__call__": lambda self, path: 1.01 * cliquet.__call__(self, path)})
    with pytest.raises(pn.BadPricerFile, match="has changed"):
        pn.Pricer.load("cliquet.pricer", payoffs=[edited])


def test_a_users_market_from_class_to_reloaded_pricer(run_python):
    names = run_python("your_market.md")
    cev, pricer = names["CEV"], names["pricer"]
    assert names["paths"][:, -1].mean() == pytest.approx(1.1 * np.exp(0.03), abs=0.01)
    assert names["simulated"].error < 5e-4
    spot, maturity = np.meshgrid(np.linspace(0.5, 1.5, 11), [0.02, 0.3, 1])
    assert pricer.price(spot=spot, maturity=maturity) == pytest.approx(
        names["cev_call"](spot, maturity), abs=3e-4
    )

    with pytest.raises(pn.BadPricerFile, match=r"markets=\[CEV\]"):
        pn.Pricer.load("cev.pricer")
    # Far from the strike, so that neither the network's features nor its prices change.
    edited = type("CEV", (cev,), {"diffusion": lambda self, t, x: cev.diffusion(self, t, x.clamp(min=0.4))})
    with pytest.raises(pn.BadPricerFile, match="CEV has changed"):
        pn.Pricer.load("cev.pricer", markets=[edited])


def test_the_page_on_markets(run_python):
    names = run_python("markets.md#heston")
    simulated = (100 - names["paths"][:, -1, 0]).relu() * math.exp(-0.03)
    assert abs(simulated.mean() - names["price"].value) < 4 * simulated.std() / len(simulated) ** 0.5


def test_the_page_on_live_pricers(monkeypatch):
    fit = pn.fit
    short = {"max_steps": 2, "test_points": 8, "progress": False}
    monkeypatch.setattr(
        pn, "fit", lambda problem, model: fit(problem, {"name": model, "n_paths": 20_000}, **short)
    )
    names = {}
    exec(code("python", "live_pricers.md"), names)
    plt.close("all")
    # Knocked in, with the worst spot at 0.95: it repays that, the last coupon and the two that it missed.
    at_maturity = names["later"] | {"elapsed": 1}
    assert names["pricer"].price(**at_maturity) == pytest.approx(0.95 + 3 * 0.02)


def test_the_documented_commands_give_live_pricers():
    commands = re.findall(r"^pricing-nn train (model=mlp .*)", text_at("live_pricers.md"), re.MULTILINE)
    assert len(commands) >= 4
    for command in commands:
        assert can_live(recipe_for(*shlex.split(command)).problem), command


def test_a_live_setting_on_a_range_of_maturities_is_refused_with_the_fix():
    problem = recipe_for("asset=barrier_put", "market=gbm_ranges").problem
    with pytest.raises(pn.InvalidInput, match=r"model\.n_paths is for a live pricer.*asset\.min_maturity"):
        pn.fit(problem, {"name": "mlp", "n_paths": 20_000})


PAGES = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]


def prose(page):
    return FENCE.sub("", page.read_text(encoding="utf-8"))


def links(page):
    """(file, anchor) for each link into the project."""
    found = re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose(page))
    return [(page.parent / (target or page.name), anchor) for target, anchor in found]


def anchors(page):
    return {anchor_of(heading) for heading in re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)}


def is_there(file, anchor):
    return file.exists() and (not anchor or anchor in anchors(file))


def test_every_link_leads_somewhere():
    assert [(page.name, *link) for page in PAGES for link in links(page) if not is_there(*link)] == []


def test_the_index_lists_every_page():
    index = ROOT / "docs/README.md"
    assert set((ROOT / "docs").glob("*.md")) - {file for file, _ in links(index)} == {index}


def test_every_page_that_the_source_cites_exists():
    folders = ("pricing_nn", "conf", "scripts", "tests")
    sources = [
        file
        for folder in folders
        for kind in ("py", "yaml", "html")
        for file in (ROOT / folder).rglob(f"*.{kind}")
    ]
    cited = [
        (source.name, path, anchor)
        for source in [*sources, *PAGES]
        for path, anchor in re.findall(
            r"\b(docs/[\w/]+(?:\.\w+)?)#?([\w-]*)", source.read_text(encoding="utf-8")
        )
    ]
    assert len(cited) > 20
    assert [(source, path) for source, path, anchor in cited if not is_there(ROOT / path, anchor)] == []


def test_the_reference_of_the_api_is_up_to_date():
    script = runpy.run_path(str(ROOT / "scripts/api_reference.py"))
    written = script["PAGE"].read_text(encoding="utf-8")
    assert written == script["reference"](), "Run python scripts/api_reference.py"


def test_the_docstrings_examples_that_need_no_training_or_files():
    public = {name: getattr(pn, name) for name in pn.__all__}
    needs_more = {"PINN", "calibrate", "live_problem", "exposure", "risk", "solve", "MarketData", "number"}
    runner = doctest.DocTestRunner(verbose=False)
    for name in sorted(public.keys() - needs_more):
        names = public | {"dataclass": dataclass}
        runner.run(doctest.DocTestParser().get_doctest(public[name].__doc__, names, name, None, None))
    assert runner.failures == 0 and runner.tries > 20
