import functools

import pandas as pd
import pytest
import torch
from cases import CALL, quick_fit
from lightning import Trainer
from lightning.pytorch.callbacks import EarlyStopping, LearningRateMonitor, ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger

import pricing_nn as pn

SMALL = {"width": 10, "depth": 2}
QUIET = {"accelerator": "cpu", "logger": False, "enable_progress_bar": False, "enable_model_summary": False}


def test_an_optimisers_class_trains_as_its_name_does():
    shared = {"lr": 0.01, "batch_size": 64, "steps": 8}
    named = quick_fit(CALL, steps=8, optimizer=shared | {"name": "sgd"})
    own = quick_fit(CALL, steps=8, optimizer=shared | {"name": torch.optim.SGD, "momentum": 0.9})
    torch.testing.assert_close(own.surrogate.state_dict(), named.surrogate.state_dict(), rtol=0, atol=0)


def test_a_class_keeps_its_own_rate_and_weight_decay():
    then = {"name": functools.partial(torch.optim.AdamW, eps=1e-9), "weight_decay": 0.5}
    model = pn.PINN(CALL, optimizer={"name": "adam", "weight_decay": 1e-6, "then": then})
    group = model.configure_optimizers()[1].param_groups[0]
    assert (group["lr"], group["eps"], group["weight_decay"]) == (1e-3, 1e-9, 0.5)
    assert model.stages[1].weight_decay == 1e-6


def test_a_class_that_needs_a_closure_gets_one():
    pricer = quick_fit(
        CALL, "mlp", steps=3, optimizer={"name": torch.optim.LBFGS, "line_search_fn": "strong_wolfe"}
    )
    assert pricer.evidence["metrics"]["rel_l2"] < pricer.evidence["untrained_rel_l2"] / 5


def wrong_quote(price, trade):
    return 10 * (price(spot=[100.0], strike=100, maturity=1) / 100 - 0.15)  # the true price is 0.133


@pytest.mark.parametrize(
    ("optimizer", "term"),
    [("lm", wrong_quote), ("lbfgs", lambda *given: wrong_quote(*given).square().sum())],
    ids=["residuals", "one number"],
)
def test_a_loss_term_moves_the_price(optimizer, term):
    stage = {"name": optimizer, "batch_size": 64}
    pricer = quick_fit(CALL, steps=8 if optimizer == "lm" else 20, optimizer=stage, losses={"quote": term})
    assert pricer.price(spot=1, maturity=1) == pytest.approx(0.15, abs=1e-3)


def test_callbacks_and_loggers_see_every_validation(tmp_path):
    logger = CSVLogger(tmp_path)
    callbacks = [EarlyStopping("val/loss", min_delta=1, patience=2), ModelCheckpoint(monitor="loss/pde")]
    pricer = quick_fit(CALL, optimizer={"check_every": 2}, callbacks=callbacks, logger=logger)
    assert (pricer.origin["steps"], pricer.origin["stop_reason"]) == (6, "stopped early")
    logged = pd.read_csv(f"{logger.log_dir}/metrics.csv").groupby("step").first()
    assert logged.index.tolist() == [2, 4, 6]
    assert logged[["val/loss", "loss/pde", "val/rms_bp"]].notna().all(axis=None)
    assert callbacks[1].best_model_score == pytest.approx(logged["loss/pde"].min())


def test_a_users_trainer_gives_the_pricer_that_fit_does(tmp_path):
    class Subclass(pn.PINN):
        pass

    stage = {"steps": 7, "batch_size": 64, "check_every": 3}
    model = pn.PINN(CALL, SMALL, stage, seed=2)
    best = ModelCheckpoint(tmp_path, monitor="val/loss")
    Trainer(**QUIET, max_epochs=-1, callbacks=[best]).fit(model)
    pricer = model.pricer(test_points=64)
    fitted = quick_fit(CALL, Subclass, steps=None, optimizer=stage, seed=2)
    assert pricer.origin["steps"] == 7
    assert pricer.evidence["metrics"] == fitted.evidence["metrics"]
    assert len(model.weights()) == 6  # it can go on training

    restored = pn.PINN.load_from_checkpoint(best.best_model_path, problem=CALL, network=SMALL)
    torch.testing.assert_close(restored.state_dict(), model.state_dict(), rtol=0, atol=0)


class NoClosure(torch.optim.SGD):
    def step(self):
        pass


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"optimizer": {"name": torch.optim.Adam, "momentum": 0.9}}, "only its own keywords"),
        ({"optimizer": torch.optim.SGD([torch.zeros(1)])}, "already built"),
        ({"optimizer": torch.optim.SparseAdam}, "dense gradients"),
        ({"optimizer": NoClosure}, "closure"),
        ({"optimizer": ["adam", "lm"]}, "then"),
        ({"optimizer": {"then": 3}}, "Unknown optimizer 3"),
        ({"optimizer": torch.optim.LBFGS, "model": "resnet"}, "noisy loss"),
        ({"losses": "convexity"}, r"function of \(price, trade\)"),
        ({"losses": lambda model: 0}, r"function of \(price, trade\)"),
        ({"losses": lambda price, trade: price(**trade).detach()}, "no gradient"),
        ({"losses": lambda price, trade: trade["spot"]}, "no gradient"),
        ({"losses": lambda price, trade: price(**trade, vol=0.4)}, "holds fixed"),
        ({"losses": lambda price, trade: price(**trade).mean()}, "one number.*optimizer=adam"),
        ({"losses": lambda price, trade: price(**trade).cumsum(0)}, "mixes trades"),
        ({"losses": lambda price, trade: price(**trade).diff()}, "do not line up"),
        ({"callbacks": [EarlyStopping]}, "instances of Callback"),
        ({"callbacks": LearningRateMonitor(), "test_points": 8, "progress": False}, "no logger"),
        ({"logger": "wandb"}, "instances of Logger"),
    ],
)
def test_a_part_that_cannot_serve_is_refused(options, message):
    with pytest.raises(pn.PricingError, match=message):
        pn.fit(CALL, **options)
