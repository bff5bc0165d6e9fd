"""docs/own_parts.md, run as it is written but on a short budget, and mistakes in import paths."""

import ast
import json
import re
import shlex
import sys

import pandas as pd
import pytest
from cases import ROOT

import pricing_nn as pn
from pricing_nn.cli.main import main

SHORT = ["trainer.max_steps=2", "trainer.test_points=8", "optimizer.batch_size=64"]
ENOUGH = [
    "trainer.max_steps=20",
    "trainer.test_points=8",
    "optimizer.batch_size=400",
    "asset.moneyness=[0.5,1.5]",
]


def code(page, language):
    return "\n".join(re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL))


@pytest.fixture(autouse=True)
def parts(tmp_path, monkeypatch, no_figures):
    """The docs' classes and functions, in a parts.py of the current folder."""
    pages = "\n".join(code(page, "python") for page in ("payoffs.md", "your_market.md", "own_parts.md"))
    kinds = ast.Import | ast.ImportFrom | ast.ClassDef | ast.FunctionDef
    definitions = [ast.unparse(node) for node in ast.parse(pages).body if isinstance(node, kinds)]
    (tmp_path / "parts.py").write_text("\n".join(definitions))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [entry for entry in sys.path if entry])
    yield
    sys.modules.pop("parts", None)


def test_the_pages_python(monkeypatch):
    fit, measure = pn.fit, pn.PINN.pricer

    def short_fit(*arguments, optimizer=None, **options):
        stages = (optimizer or {}) | {"batch_size": 200, "steps": 2 if optimizer else 8}
        return fit(*arguments, optimizer=stages, max_steps=3 if optimizer else 8, test_points=8, **options)

    monkeypatch.setattr(pn, "fit", short_fit)
    monkeypatch.setattr(pn.PINN, "pricer", lambda self: measure(self, test_points=8))
    names = {"__name__": "__main__"}
    exec(code("own_parts.md", "python"), names)
    assert names["gamma"] == pytest.approx(1.933, rel=0.2)
    assert names["shaped"].price(spot=1, maturity=1) == pytest.approx(0.09413, abs=1e-3)
    assert names["measured"].evidence["metrics"]["rms_bp"] < 0.5


def test_the_pages_commands(tmp_path, capsys):
    (tmp_path / "book.csv").write_text(
        "product,spot,strike,maturity,rate,dynamics,scale,power\ncall,1.1,1,1,0.03,cev,0.3,0.5\n"
    )
    for line in code("own_parts.md", "bash").splitlines():
        arguments = shlex.split(line)[1:]
        if arguments[0] == "train":
            arguments += SHORT if "model=resnet" in arguments else ENOUGH
        assert main(arguments) == 0, line
    booked = pd.read_csv("prices.csv").iloc[0]
    assert booked["method"] == "pinn"
    assert abs(booked["price"] - sys.modules["parts"].cev_call(1.1, 1)) < booked["error"]
    assert main(["train", "resume=cliquet", "trainer.max_steps=3"]) == 0
    assert json.loads((tmp_path / "cliquet/metrics.json").read_text())["steps"] == 3

    del sys.modules["parts"]
    capsys.readouterr()
    assert main(["info", "cliquet/model.pricer"]) == 2
    assert "--payoff MODULE.Cliquet" in capsys.readouterr().err
    assert "parts" not in sys.modules
    assert main(["info", "cev/model.pricer", "--market-class", "parts.CEV"]) == 2
    assert "--network" in capsys.readouterr().err


def test_a_sweep_mixes_names_and_paths(tmp_path):
    sweep = [
        "-m",
        "asset=call",
        "network=mlp,parts:Fourier",
        "losses=[parts.convexity]",
        "hydra.sweep.dir=both",
    ]
    assert main(["train", *sweep, *SHORT]) == 0
    own = pn.Pricer.load("both/1/model.pricer", network=sys.modules["parts"].Fourier)
    assert own.surrogate.settings["own"] == "Fourier"
    assert "own" not in pn.Pricer.load("both/0/model.pricer").surrogate.settings


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("network=absent.Net", "No module named 'absent'"),
        ("network=parts.Net", "has no attribute 'Net'"),
        ("network=parts.torch", "not a class or a function"),
        ("market=parts.Cliquet", "not a market"),
        ("market=parts.CEV", "market.scale has no default"),
        ("optimizer=parts.Fourier", "subclass of torch.optim.Optimizer"),
    ],
)
def test_mistakes_get_one_line(override, message, capsys):
    assert main(["train", "asset=call", override]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
