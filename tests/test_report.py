"""What a run's report says and draws."""

import html
import re
from dataclasses import dataclass

import pytest
import torch
from cases import ROOT, with_evidence

import pricing_nn as pn
from pricing_nn.contracts import PAYOFFS
from pricing_nn.evaluation import figures
from pricing_nn.evaluation.evidence import Evaluation
from pricing_nn.evaluation.formulas import payoff_formula
from pricing_nn.evaluation.limits import limits
from pricing_nn.evaluation.points import Scored, scored
from pricing_nn.evaluation.report import WITHIN_NOISE, summary, write_report
from pricing_nn.evaluation.slices import levels, slice_figure, slices
from pricing_nn.problem import sample, stream
from pricing_nn.values import Estimate

MARKET = pn.GBM(vol=0.2, rate=0.03)
STORED = ROOT / "tests/data"


def page(pricer, folder):
    write_report(folder / "report.html", pricer, {})
    return (folder / "report.html").read_text()


@pytest.mark.parametrize("product", [name for name, own in PAYOFFS.items() if not own.path_dependent])
def test_a_formula_on_the_final_spots_gives_what_the_payoff_pays(product):
    payoff = PAYOFFS[product]
    problem = pn.Problem(pn.Contract(payoff()), MARKET, n_assets=payoff.n_assets or 3)
    (line,) = payoff_formula(problem.contract).lines
    for words, python in {
        "pays at T: ": "",
        ", and otherwise": " else",
        "sum_i weights_i S_i(T)": "weights @ spot",
        "_i S_i(T)": "(spot)",
        "quantities_1 S_1(T)": "quantities[0] * spot[0]",
        "quantities_2 S_2(T)": "quantities[1] * spot[1]",
        "S(T)": "spot[0]",
    }.items():
        line = line.replace(words, python)
    for trade in sample(problem, 8, stream(0, "formula")).chunks(1):
        said = eval(line, {name: value[0] for name, value in trade.values().items()})
        assert float(said) == pytest.approx(trade.payoff(trade.spot).item())


def test_every_path_payoff_has_a_formula_of_its_own():
    payoffs = [payoff() for payoff in PAYOFFS.values() if payoff.path_dependent]
    payoffs += [pn.AsianCall(average="geometric"), pn.BarrierCall(barrier_type="down_in")]
    formulas = [tuple(payoff_formula(pn.Contract(payoff)).lines) for payoff in payoffs]
    assert len(set(formulas)) == len(payoffs)
    up_and_in = pn.BarrierPut(barrier_type="up_in", monitoring="continuous")
    assert payoff_formula(pn.Contract(up_and_in)).lines == [
        "it is hit if S(t) >= barrier at any time up to T",
        "if it is hit, it pays at T: max(strike - S(T), 0)",
        "if it is never hit, it pays at T: rebate",
    ]


def test_a_formula_names_its_exercise():
    lines, note = payoff_formula(pn.Contract(pn.Put(), pn.Bermudan(4)))
    assert lines == ["pays at t: max(strike - S(t), 0)"] and "exercise_dates" in note


def test_a_users_docstring_stays_text_and_is_not_inherited(tmp_path):
    @dataclass(frozen=True)
    class Capped(pn.Call):
        """Pays <script>alert(1)</script> & no more than 0.2."""

        def __call__(self, spot):
            return super().__call__(spot).clamp(max=0.2)

    @dataclass(frozen=True)
    class Silent(Capped):
        pass

    pricer = pn.fit(
        pn.Problem(pn.Contract(Capped()), MARKET), model="pinn", max_steps=0, test_points=8, progress=False
    )
    text = page(pricer, tmp_path)
    assert html.escape(Capped.__doc__) in text and "<script" not in text and "max(S(T)" not in text
    lines, note = payoff_formula(pn.Contract(Silent()))
    assert not lines and "no docstring" in note


def test_limits_name_the_greeks_that_are_not_known():
    pricer = pn.Pricer.load(STORED / "format_1/american.pricer")
    said = limits(pricer)["Greeks that it does not know"]
    unknown = pricer.sensitivities(sample(pricer.problem, 2, stream(0, "test"))).unknown
    assert set(re.findall(r"^(\w+): training held", said, re.MULTILINE)) == unknown.keys() - {"corr_delta"}


@pytest.mark.parametrize("path", sorted(STORED.glob("format_1*/*.pricer")), ids=lambda path: path.stem)
def test_an_older_pricer_has_a_summary_and_a_page(path, tmp_path):
    pricer = pn.Pricer.load(path)
    assert f"{pricer.evidence['metrics']['rmse']:.2e}" in summary(pricer)["RMSE"]
    assert "not kept" in page(pricer, tmp_path)


def test_no_relative_error_is_shown_within_the_references_noise(call_pricer, tmp_path):
    metrics = call_pricer.evidence["metrics"]
    noisy = with_evidence(call_pricer, reference_error_bp=metrics["rms_bp"])
    noisy.evidence["metrics"]["reference_vol_points"] = metrics["rms_vol_points"]
    gamma = noisy.evidence["greeks"]["gamma"]
    gamma["reference_rel_l2"] = 1.5 * gamma["rel_l2"]
    hidden = {name for name, words in summary(noisy).items() if WITHIN_NOISE in words}
    assert hidden == {"relative L2 error", "R squared", "as a share of the vol", "Greeks, relative L2"}
    assert not any(WITHIN_NOISE in words for words in summary(call_pricer).values())
    assert re.fullmatch(
        rf"delta \S+ vega \S+ theta \S+ gamma {WITHIN_NOISE}", summary(noisy)["Greeks, relative L2"]
    )
    for figure in (f"error</th><td>{metrics['rel_l2']:.2e}<", f"error {gamma['rel_l2']:.1e}"):
        assert figure in page(call_pricer, tmp_path) and figure not in page(noisy, tmp_path)


def bar_lengths(axes):
    (bars,) = axes.containers[0].lines[2]
    return [(top[1] - bottom[1]) / 2 for bottom, top in bars.get_segments()]


def test_figures_show_a_simulated_references_error():
    points = scored(pn.Problem(pn.Contract(pn.Call()), MARKET, maturity=1), 20, 0, "test")
    exact = points.reference.value
    noisy = Scored(points.trades, Estimate(exact, torch.full_like(exact, 1e-4)))
    close, far = (Evaluation({}, noisy, exact + miss) for miss in (1e-4, 1e-3))
    assert bar_lengths(figures.error_map(close).axes[0]) == pytest.approx([3] * 20)
    assert [len(figures.error_histogram(each).axes) for each in (close, far)] == [1, 2]


@pytest.mark.parametrize(
    ("payoff", "n_assets", "expected"),
    [
        (pn.BasketCall(strike=1.0, weights=[0.5, 0.3]), 2, {"strike": 1.25}),
        (pn.SpreadCall(strike=0.1), 2, {"strike": 1.1}),
        (pn.Exchange(quantities=[1.0, 0.9]), 2, {"money": 0.9}),
        (pn.BarrierCall(barrier=pn.Range(0.3, 0.9), rebate=0.7), 1, {"strike": 1, "barrier": 0.7}),
        (pn.Autocallable(), 3, {"strike and call level": 1, "barrier": 0.6}),
        (pn.AsianStrikeCall(), 1, {}),
    ],
)
def test_levels_are_where_the_payoff_bends(payoff, n_assets, expected):
    problem = pn.Problem(pn.Contract(payoff), MARKET, maturity=1, n_assets=n_assets)
    assert {level.name: level.spot for level in levels(problem)} == pytest.approx(expected)


def test_a_slice_resolves_the_kink_and_has_its_error_beneath(call_pricer):
    ((short, long),) = slices(call_pricer, 100)
    spots, strike = short.spots, short.marks[0]
    maturity = short.trades.maturity[0].item()
    deviation = strike * short.trades.typical_vol().item() * maturity**0.5
    assert spots[0] < strike - 2 * deviation and spots[-1] > strike + 2 * deviation
    assert (spots - strike).abs().min() < deviation / 50

    problem = call_pricer.problem
    truth = pn.classical_price(problem.contract, problem.market, spot=spots, maturity=maturity).value
    misses = call_pricer.price(spot=spots, maturity=maturity) - truth
    beneath = slice_figure([short, long]).axes[2]
    assert list(beneath.containers[0].lines[0].get_ydata()) == pytest.approx((1e4 * misses / strike).tolist())


def test_a_slice_stays_inside_the_domain(call_pricer):
    strike = call_pricer.problem.money_unit
    narrow = with_evidence(call_pricer, label_spans={"spot": [0.99 * strike, 1.2 * strike]})
    for line in slices(narrow, 100)[0]:
        inside = line.prices.isfinite()
        assert line.spots[inside].min() > 0.98 * strike > line.spots.min()
        assert len(line.rows) and inside[line.rows].all()
