"""Progress, interrupts, and output that cannot be written."""

import errno
import io
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from book_cases import ASIAN, book, engine_of, shocks

import pricing_nn as pn
from pricing_nn import progress
from pricing_nn.books import bar, output
from pricing_nn.cli.main import main

MIXED = book(ASIAN, {}, ASIAN | {"fixings": 3}, {"product": "put"})
SHOCKS = shocks(("down", "*", "-5%", ""))
needs_a_full_disk = pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no /dev/full")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The working folder, with a book, its shocks and an empty temporary folder."""
    monkeypatch.chdir(tmp_path)
    MIXED.to_csv("book.csv", index=False)
    SHOCKS.to_csv("shocks.csv", index=False)
    Path("temp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temp"))
    return tmp_path


def stop_at(monkeypatch, method, call, number=signal.SIGINT):
    """Sends a signal as the Asians' engine begins that call of the method."""
    engine = engine_of(ASIAN)
    original = getattr(engine, method)
    calls = []

    def stopping(*arguments):
        calls.append(arguments)
        if len(calls) == call:
            signal.raise_signal(number)
        return original(*arguments)

    monkeypatch.setattr(engine, method, stopping)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_writes_what_is_done(number, folder, monkeypatch, capsys):
    whole = pn.price_book(MIXED, greeks=True, scenarios=SHOCKS)
    handler = signal.getsignal(number)
    stop_at(monkeypatch, "price", 2, number)
    write_csv = output.write_csv

    def impatient(*arguments):
        signal.raise_signal(number)
        write_csv(*arguments)

    monkeypatch.setattr(output, "write_csv", impatient)
    assert (
        main(["price", "book.csv", "--greeks", "--scenarios", "shocks.csv", "-o", "out.csv"]) == 128 + number
    )
    written = pd.read_csv("out.csv")
    assert written["status"].tolist() == [
        "interrupted: it has its price, but not all its Greeks or scenarios",
        "ok",
        "interrupted: it was not priced",
        "ok",
    ]
    for name, missing in (("price", [2]), ("delta", [0, 2]), ("down", [0, 2])):
        assert written[name][missing].isna().all()
        assert written[name].drop(missing).tolist() == pytest.approx(whole[name].drop(missing).tolist())
    shown = capsys.readouterr().out
    assert "INTERRUPTED with 2 trades unfinished" in shown and "INCOMPLETE: without 2 trades" in shown
    assert signal.getsignal(number) is handler


def test_python_raises_an_interrupt_that_holds_what_is_done(monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(engine_of(ASIAN), "greeks", interrupted)
    with pytest.raises(KeyboardInterrupt, match="partial") as stop:
        pn.price_book(MIXED, greeks=True)
    partial = stop.value.partial
    assert partial["price"].tolist() == pn.price_book(MIXED)["price"].tolist()  # all before any slow Greek
    assert partial["status"].tolist() == ["interrupted: it has its price, but not all its Greeks", "ok"] * 2


def test_the_bar_moves_inside_one_trade_and_gives_a_log_whole_lines(folder, monkeypatch, capsys):
    monkeypatch.setattr(bar, "_DELAY", 0)
    monkeypatch.setattr(bar, "_LOG_INTERVAL", 0)
    engine = engine_of({})
    price = engine.price

    def slow(*arguments):
        for _ in range(3):
            progress.tick()
        return price(*arguments)

    monkeypatch.setattr(engine, "price", slow)
    book({}).to_csv("book.csv", index=False)
    main(["price", "book.csv", "--greeks", "-o", "out.csv"])
    lines = capsys.readouterr().err.split("\n")
    for step in (1, 2, 3):
        assert any("0 of 6" in line and line.endswith(f"closed_form, step {step}]") for line in lines)
    assert any("6 of 6" in line for line in lines)
    for shown in (True, False):
        pn.price_book(book({}), progress=shown)
        assert ("step 3" in capsys.readouterr().err) == shown


def assert_rescued(error, where):
    (spare,) = where.glob("prices-*.csv")
    assert f"{spare.name} instead" in error and "Traceback" not in error
    assert pd.read_csv(spare)["price"].tolist() == pytest.approx(pn.price_book(MIXED)["price"].tolist())


def test_an_output_that_another_program_opened_meanwhile_loses_nothing(folder, monkeypatch, capsys):
    def in_use(*_):
        raise PermissionError(errno.EACCES, "Access is denied")

    Path("out.csv").write_text("earlier")
    monkeypatch.setattr(Path, "replace", in_use)
    assert main(["price", "book.csv", "-o", "out.csv"]) == 2
    error = capsys.readouterr().err
    assert "Close any program" in error and Path("out.csv").read_text() == "earlier"
    assert_rescued(error, folder)


def test_an_output_that_is_already_in_use_is_refused_before_any_work(folder, monkeypatch, capsys):
    Path("out.csv").touch()
    open_path = Path.open

    def in_use(path, *arguments, **options):
        if path.name == "out.csv":
            raise PermissionError(errno.EACCES, "Permission denied")
        return open_path(path, *arguments, **options)

    monkeypatch.setattr(Path, "open", in_use)
    monkeypatch.setattr(engine_of({}), "price", lambda *_: pytest.fail("it began to price"))
    assert main(["price", "book.csv", "-o", "out.csv"]) == 2
    assert "Close any program" in capsys.readouterr().err


@pytest.mark.parametrize("failures", [2, 3])
def test_a_full_disk_sends_the_results_elsewhere(failures, folder, monkeypatch, capsys):
    write_csv = output.write_csv
    attempts = []

    def on_full_disks(valuation, file, bar):
        attempts.append(file)
        if len(attempts) <= failures:
            file.write("half a ro")
            raise OSError(errno.ENOSPC, "No space left on device")
        write_csv(valuation, file, bar)

    monkeypatch.setattr(output, "write_csv", on_full_disks)
    assert main(["price", "book.csv", "-o", "out.csv"]) == 2
    shown = capsys.readouterr()
    assert {path.name for path in folder.iterdir()} == {"book.csv", "shocks.csv", "temp"}
    if failures == 2:
        assert_rescued(shown.err, folder / "temp")
    else:
        assert not list((folder / "temp").iterdir()) and "standard output instead" in shown.err
        assert np.isfinite(pd.read_csv(io.StringIO(shown.out))["price"]).sum() == 4


@needs_a_full_disk
def test_a_full_standard_output_is_one_line_and_loses_nothing(
    folder, call_pricer, no_figures, monkeypatch, capsys
):
    call_pricer.save("call.pricer")
    train = ["train", "model=pinn", "asset=call", "trainer.max_steps=1", "trainer.test_points=8"]
    for command in (["info", "call.pricer"], [*train, "hydra.run.dir=run"], ["price", "book.csv"]):
        with Path("/dev/full").open("w") as full, monkeypatch.context() as patch:
            patch.setattr(sys, "stdout", full)
            assert main(command) == 2
        error = capsys.readouterr().err
        assert "Error: Cannot write to standard output: No space left on device." in error
    assert_rescued(error, folder / "temp")
    assert pn.Pricer.load("run/model.pricer").origin["steps"] == 1


@needs_a_full_disk
def test_python_adds_no_complaint_of_its_own_as_it_exits():
    code = "import sys; from pricing_nn.cli.main import main; sys.exit(main())"
    with Path("/dev/full").open("w") as full:
        done = subprocess.run([sys.executable, "-c", code, "--help"], stdout=full, stderr=subprocess.PIPE)
    assert done.returncode == 2 and done.stderr.count(os.linesep.encode()) == 1


def test_a_console_that_lacks_a_character_shows_an_escape_and_data_stays_utf8(folder, monkeypatch):
    def run(*arguments):
        console = io.TextIOWrapper(io.BytesIO(), "cp1252")
        monkeypatch.setattr(sys, "stdout", console)
        assert main(["price", "book.csv", "--scenarios", "shocks.csv", *arguments]) == 0
        return console.buffer.getvalue()

    book({"desk": "東京"}).to_csv("book.csv", index=False)
    SHOCKS.assign(scenario="é暴落").to_csv("shocks.csv", index=False)
    assert "é\\u66b4\\u843d" in run("-o", "out.csv").decode("cp1252")
    piped = run().decode().replace(os.linesep, "\n")
    assert "東京" in piped and piped == Path("out.csv").read_text("utf-8")
