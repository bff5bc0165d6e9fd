"""The examples in the docs, run as they are written but on a short budget."""

import math
import re
import shlex
import shutil

import numpy as np
import pandas as pd
import pytest
from cases import ROOT

import pricing_nn as pn
from pricing_nn.cli.main import main


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


@pytest.fixture
def run_python(tmp_path, monkeypatch):
    fit, bounds = pn.fit, pn.Pricer.bounds
    short = {"max_steps": 30, "test_points": 8, "progress": False, "optimizer": {"batch_size": 256}}
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(pn, "fit", lambda *arguments, **options: fit(*arguments, **options | short))
    monkeypatch.setattr(pn.Pricer, "bounds", lambda self, **trade: bounds(self, n_paths=1024, **trade))

    def run(page):
        names = {"__name__": "__main__"}
        exec("\n".join(blocks(page, "python")), names)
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
    for line in "".join(blocks("docs/tutorial.md", "bash")).splitlines():
        arguments = shlex.split(line)[1:]
        extra = {"train": short, "validate": ["--tolerance", "40", "--points", "50"]}.get(arguments[0], [])
        assert main(arguments + extra) == 0, line
    assert pd.read_csv("outputs/prices.csv")["method"].tolist()[-2:] == ["pinn", "conditional_sobol"]
    names = run_python("docs/tutorial.md")
    assert names["price"] == pytest.approx(
        pn.Pricer.load("outputs/basket5/model.pricer").price(**names["trade"]), abs=4e-4
    )


def test_the_page_on_local_volatility(run_python):
    final = run_python("docs/local_volatility.md")["final"]
    assert final.mean(2)[:, 0].tolist() == pytest.approx([100 * math.exp(0.02), 85 * math.exp(0.02)], 0.02)


def test_the_guide(run_python):
    names = run_python("docs/guide.md")
    assert names["lower"].value < names["upper"].value


def test_a_users_payoff_from_class_to_reloaded_pricer(run_python):
    names = run_python("docs/payoffs.md")
    cliquet, estimate = names["Cliquet"], names["estimate"]
    true = pn.classical_price(pn.Contract(cliquet()), pn.GBM(0.2, 0.03), 1, 1, tolerance_bp=1)
    assert abs(estimate.value - true.value) < 4 * (estimate.stderr + true.stderr)

    with pytest.raises(pn.BadPricerFile, match=r"payoffs=\[Cliquet\]"):
        pn.Pricer.load("cliquet.pricer")
    edited = type("Cliquet", (cliquet,), {"__call__": lambda self, path: 1.01 * cliquet.__call__(self, path)})
    with pytest.raises(pn.BadPricerFile, match="has changed"):
        pn.Pricer.load("cliquet.pricer", payoffs=[edited])


def test_a_users_market_from_class_to_reloaded_pricer(run_python):
    names = run_python("docs/your_market.md")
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
    names = run_python("docs/markets.md")
    simulated = (100 - names["paths"][:, -1, 0]).relu() * math.exp(-0.03)
    assert abs(simulated.mean() - names["price"].value) < 4 * simulated.std() / len(simulated) ** 0.5


def test_every_link_leads_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]+)#?([^)]*)\)", page.read_text()):
            assert (page.parent / target).exists(), (page.name, target)
            if anchor:
                headings = re.findall(r"^#+ (.*)", (page.parent / target).read_text().lower(), re.M)
                anchors = [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]
                assert anchor in anchors, (page.name, anchor)
