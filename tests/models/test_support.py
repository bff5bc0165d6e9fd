"""Every model on every asset: it takes a step and prices, or is refused clearly, as the docs' table says."""

import pytest
import torch
from cases import ROOT, recipe_for

import pricing_nn as pn
from pricing_nn.models import MODELS, build_model
from pricing_nn.problem import sample, stream

ASSETS = sorted(path.stem for path in (ROOT / "conf/asset").glob("*.yaml"))


def documented(kind):
    line = next(
        line
        for line in (ROOT / "docs/products.md").read_text().splitlines()
        if line.startswith(f"| {kind} |")
    )
    return {
        model
        for model, cell in zip(("mlp", "pinn", "hybrid", "resnet", "stopping"), line.split("|")[2:])
        if cell.strip()
    }


@pytest.mark.parametrize("asset", ASSETS)
def test_each_model_trains_or_is_refused(asset):
    problem = recipe_for(f"asset={asset}").problem
    contract = problem.contract
    assert contract.product == asset
    able = documented("path-dependent" if contract.payoff.path_dependent else contract.style.title())
    if asset == "stock":
        with pytest.raises(pn.Unsupported, match="its spot"):
            build_model(problem, {"name": "mlp"}, {}, {}, 0)
        return
    for name in MODELS:
        if name not in able:
            with pytest.raises(pn.Unsupported, match=f"model={name} cannot price asset={asset}.* Use model="):
                build_model(problem, {"name": name}, {}, {}, 0)
            continue
        few = (
            {"n_labels": 16, "label_tolerance": 100}
            if name in ("mlp", "hybrid") and not contract.traits
            else {}
        )
        model = build_model(problem, {"name": name} | few, {}, {}, 0)
        for _, loss in model.losses(model.draw(16, stream(0, "test"))):
            loss.backward()
        slopes = torch.cat([weight.grad.flatten() for weight in model.parameters()])
        assert slopes.isfinite().all() and slopes.any(), name
        assert (
            pn.Pricer(model.surrogate)
            .value(sample(problem, 8, stream(0, "test"), edges=True))
            .isfinite()
            .all()
        ), name
