"""Problems whose default training would not fit in a few gigabytes are refused before any work."""

import pytest
from cases import CALL, RANGES

import pricing_nn as pn
from pricing_nn.models import build_model

FIXED = pn.GBM(0.2, 0.03, 0.01, 0.3)


def bermudan(dates):
    return pn.Contract(pn.BasketPut(), pn.Bermudan(dates))


def barrier(dates):
    return pn.Contract(pn.WorstOfBarrierPut(monitoring_dates=dates))


@pytest.mark.parametrize(
    ("model", "contract", "market", "d", "message"),
    [
        ({"name": "stopping"}, bermudan(3000), FIXED, 500, "3,000 dates with 500 inputs"),
        (
            {"name": "stopping", "steps": 3000},
            pn.Contract(pn.BasketPut(), pn.American()),
            FIXED,
            51,
            "3,000 dates",
        ),
        ({"name": "stopping"}, bermudan(300), RANGES, 50, "300 dates with 1,376 inputs"),
        ({"name": "stopping"}, bermudan(2), RANGES, 500, "at most 64"),
        ({"name": "resnet"}, barrier(3000), FIXED, 500, "3,000 dates with 500 inputs"),
        ({"name": "resnet", "steps": 3000}, pn.Contract(pn.BasketCall()), FIXED, 500, "3,000 dates"),
        ({"name": "mlp"}, barrier(3000), FIXED, 128, "3,000 dates with 128 inputs"),
        ({"name": "mlp"}, pn.Contract(pn.BasketCall()), RANGES, 100, "at most 32.*model.n_labels"),
        ({"name": "pinn", "form": "plain"}, pn.Contract(pn.BasketCall()), RANGES, 128, "at most 64"),
    ],
)
def test_a_problem_too_large_to_train_is_refused(model, contract, market, d, message):
    with pytest.raises(pn.Unsupported, match=message):
        build_model(pn.Problem(contract, market, maturity=1.0, n_assets=d), model, {}, {}, 0)


def test_a_year_of_daily_dates_on_the_most_assets_is_taken():
    problem = pn.Problem(bermudan(252), FIXED, maturity=1.0, n_assets=500)
    assert build_model(problem, {"name": "stopping"}, {}, {}, 0).surrogate.grid.n_steps == 252


@pytest.mark.parametrize(("model", "layers"), [("pinn", "depth"), ("resnet", "blocks")])
def test_a_network_of_a_billion_weights_is_refused(model, layers):
    with pytest.raises(pn.InvalidInput, match="Make it smaller"):
        build_model(CALL, {"name": model}, {"width": 4096, layers: 64}, {}, 0)
