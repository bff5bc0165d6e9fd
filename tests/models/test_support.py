"""Every model on every asset: it takes a step and prices, or is refused clearly, as the docs' table says."""

import pytest
import torch
from cases import ROOT, recipe_for

import pricing_nn as pn
from pricing_nn.models import MODELS, build_model
from pricing_nn.problem import sample, stream
from pricing_nn.problem.live.problem import can_live, over_its_life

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
        few = {}
        if name == "mlp" and can_live(problem):
            few = {"n_paths": 1000}
        elif name in ("mlp", "hybrid") and not contract.traits:
            few = {"n_labels": 16, "label_tolerance": 100}
        model = build_model(problem, {"name": name} | few, {}, {}, 0)
        for _, loss in model.losses(model.draw(16, stream(0, "test"))):
            loss.backward()
        slopes = torch.cat([weight.grad.flatten() for weight in model.parameters()])
        assert slopes.isfinite().all() and slopes.any(), name
        assert (
            pn.Pricer(model.surrogate)
            .value(sample(model.problem, 8, stream(0, "test"), edges=True))
            .isfinite()
            .all()
        ), name


HESTON = pn.Heston(0.04, 0.04, 1.5, 0.5, -0.7, corr=0.3)
ROUGH = pn.RoughBergomi(0.04, 0.1, 1.5, -0.7)
CURVES = pn.GBM(pn.Curve([0.5, 1], [0.2, 0.25]))


@pytest.mark.parametrize(
    ("model", "contract", "market", "n_assets", "advice"),
    [
        ("stopping", pn.Contract(pn.MaxCall()), HESTON, 2, "Use model=resnet."),
        ("stopping", pn.Contract(pn.Call()), ROUGH, 1, "Use model=mlp."),
        (
            "pinn",
            pn.Contract(pn.Phoenix()),
            ROUGH,
            2,
            "No model can under RoughBergomi, which has one asset. "
            "Under flat GBM, which is market=gbm, use model=mlp or model=resnet.",
        ),
        ("mlp", pn.Contract(pn.BasketCall()), HESTON, 5, "Use model=pinn or model=resnet."),
        ("mlp", pn.Contract(pn.BasketCall()), HESTON, 6, "Use model=resnet."),
        ("hybrid", pn.Contract(pn.Phoenix()), CURVES, 1, "Use model=mlp or model=resnet."),
        (
            "pinn",
            pn.Contract(pn.Put(), pn.American()),
            ROUGH,
            1,
            "No model can under RoughBergomi. Under flat GBM, which is market=gbm, use model=pinn or model=stopping.",
        ),
        (
            "resnet",
            pn.Contract(pn.FloatingLookbackPut(monitoring="continuous")),
            HESTON,
            1,
            "No model can under Heston. With asset.monitoring=discrete, use model=resnet.",
        ),
    ],
)
def test_a_refusal_advises_only_what_would_train(model, contract, market, n_assets, advice):
    with pytest.raises(pn.Unsupported) as refusal:
        build_model(pn.Problem(contract, market, maturity=1, n_assets=n_assets), {"name": model}, {}, {}, 0)
    assert str(refusal.value).split(". ", 1)[1] == advice


def test_only_the_live_form_of_the_mlp_takes_a_live_problem_or_curves():
    problem = pn.Problem(pn.Contract(pn.Phoenix()), CURVES, maturity=1, n_assets=1)
    for name in MODELS.keys() - {"mlp"}:
        with pytest.raises(pn.Unsupported, match=r"\. Use model=mlp\.$"):
            build_model(over_its_life(problem), {"name": name}, {}, {}, 0)
    with pytest.raises(pn.Unsupported, match="in its plain form"):
        build_model(problem, {"name": "mlp", "form": "plain"}, {}, {}, 0)
    with pytest.raises(pn.Unsupported, match=r"range of maturities.*min_maturity=1 gives, model=mlp"):
        build_model(pn.Problem(problem.contract, CURVES, n_assets=1), {"name": "mlp"}, {}, {}, 0)


def test_a_market_of_ranges_leaves_fixed_dates_one_maturity():
    assert recipe_for("asset=autocallable", "market=gbm_ranges").problem.maturity == 3
    assert recipe_for("asset=asian_call", "market=gbm_ranges").problem.maturity == pn.Range(0, 3)
