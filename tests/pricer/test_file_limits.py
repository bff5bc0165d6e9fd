"""A small pricer file must not be able to ask for much memory."""

import io
import json
import tracemalloc
import zipfile

import numpy as np
import pytest
import torch
from cases import ROOT
from torch.overrides import TorchFunctionMode

import pricing_nn as pn
from pricing_nn.surrogates import PlainSurrogate

STORED = ROOT / "tests/data/format_1"


def rewritten(folder, form, compression=zipfile.ZIP_STORED, header=None, **arrays):
    """A stored file with other arrays, or with the header's sections updated from `header`."""
    with np.load(STORED / f"{form}.pricer") as archive:
        arrays = dict(archive) | arrays
    stored = json.loads(arrays["header"].tobytes())
    for section, changes in (header or {}).items():
        stored[section] |= changes
    arrays["header"] = np.frombuffer(json.dumps(stored).encode(), np.uint8)
    path = folder / "edited.pricer"
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, array in arrays.items():
            content = io.BytesIO()
            np.save(content, array)
            archive.writestr(f"{name}.npy", content.getvalue())
    return path


class SmallTensorsOnly(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        if isinstance(result, torch.Tensor) and result.numel() > 2**20:
            pytest.fail(f"{function} made {result.numel():,} numbers")
        return result


def assert_refused_in_little_memory(path, message):
    tracemalloc.start()  # which sees NumPy's and zlib's memory, but not torch's
    try:
        with SmallTensorsOnly(), pytest.raises(pn.BadPricerFile, match=message):
            pn.Pricer.load(path)
        assert tracemalloc.get_traced_memory()[1] < 2**23
    finally:
        tracemalloc.stop()


def test_a_file_that_was_zipped_anew_still_opens(tmp_path):
    again = pn.Pricer.load(rewritten(tmp_path, "kink", zipfile.ZIP_DEFLATED))
    trade = {"spot": 1.05, "maturity": 1}
    assert again.price(**trade) == pn.Pricer.load(STORED / "kink.pricer").price(**trade)


def test_a_file_that_unpacks_to_many_times_its_size_is_refused(tmp_path):
    path = rewritten(tmp_path, "kink", zipfile.ZIP_DEFLATED, checks=np.zeros(2**21))
    assert_refused_in_little_memory(path, r"would unpack to \d{3} times its size")


@pytest.mark.parametrize("compression", [zipfile.ZIP_DEFLATED, zipfile.ZIP_LZMA])
def test_an_entry_is_read_no_further_than_its_stated_size(tmp_path, compression):
    path = tmp_path / "understated.pricer"
    with zipfile.ZipFile(path, "w", compression) as archive:
        archive.writestr("header.npy", bytes(2**24))
        archive.getinfo("header.npy").file_size = 100
    assert_refused_in_little_memory(path, "damaged")


MARKET = {"vol": 0.2, "rate": 0, "dividend": 0, "corr": 0.3}


@pytest.mark.parametrize(
    ("form", "header", "message"),
    [
        ("kink", {"network": {"width": 4096, "depth": 8}}, "damaged"),
        ("regression", {"network": {"width": 4096, "blocks": 8}}, "damaged"),
        ("stopping", {"network": {"width": 4096, "blocks": 8}}, "damaged"),
        ("regression", {"network": {"steps": 10**7}}, "steps is 10000000"),
        ("rainbow", {"problem": {"n_assets": 100, "market": MARKET}}, "at most 10 assets"),
        (
            "plain",
            {
                "problem": {
                    "product": "max_put",
                    "n_assets": 50,
                    "market": MARKET | {"corr": {"low": 0, "high": 0.5}},
                }
            },
            "damaged",
        ),
    ],
)
def test_a_header_that_asks_for_more_than_the_file_holds_is_refused(tmp_path, form, header, message):
    assert_refused_in_little_memory(rewritten(tmp_path, form, header=header), message)


def test_a_pricer_that_is_past_todays_limits_of_training_still_opens(tmp_path, monkeypatch):
    monkeypatch.setattr("pricing_nn.surrogates.surrogate.MAX_PATH_SIZE", 150)
    problem = pn.Problem(
        pn.Contract(pn.WorstOfBarrierPut(monitoring_dates=13)), pn.GBM(0.2), maturity=1, n_assets=12
    )
    with pytest.raises(pn.Unsupported, match="too large for a network"):
        pn.fit(problem, {"name": "mlp", "form": "plain"})
    stored = pn.Pricer(PlainSurrogate(problem, {"width": 2, "depth": 1, "activation": "tanh"}))
    stored.save(tmp_path / "large.pricer")
    assert pn.Pricer.load(tmp_path / "large.pricer").price(spot=1) == stored.price(spot=1)


def test_a_file_with_many_probes_is_refused(tmp_path):
    probes = {"probes/spot": np.ones((20_000, 2))}
    assert_refused_in_little_memory(rewritten(tmp_path, "regression", **probes), "damaged")
