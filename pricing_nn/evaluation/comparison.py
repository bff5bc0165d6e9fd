"""The trials of a sweep, side by side."""

import json
import shlex
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from pricing_nn.errors import InvalidInput
from pricing_nn.evaluation.evidence import HELD_OUT_LABELS, OWN_BOUNDS
from pricing_nn.evaluation.plotting import panels, png
from pricing_nn.evaluation.report import write_page
from pricing_nn.files import spreadsheet_safe, write_text

RECORD = "run.json"
RANKED_BY = "val_rel_l2"  # never the test error, which choosing by it would flatter
MEASURES = [RANKED_BY, "rel_l2", "network_rel_l2", "rmse", "max_error", "r2", "train_seconds", "us_per_price"]


def _trial(folder: Path) -> dict[str, Any]:
    try:
        record = json.loads((folder / RECORD).read_bytes())
        trial = {
            "overrides": list(record["overrides"]),
            "status": record["status"],
            "reason": record.get("reason", ""),
        }
        trial["product"] = record["config"]["asset"]["product"]
        if trial["status"] == "running":
            return trial | {"status": "unfinished", "reason": "it is still running, or was killed"}
        if trial["status"] == "finished":
            metrics = json.loads((folder / "metrics.json").read_bytes())
            trial |= {name: metrics[name] for name in MEASURES}
            reference = metrics.get("reference")
            trial["judged_on"] = reference if reference in (HELD_OUT_LABELS, OWN_BOUNDS) else "engines"
        return trial
    except (OSError, ValueError, KeyError, TypeError):
        return {
            "overrides": [],
            "status": "damaged",
            "reason": f"its {RECORD} or metrics.json cannot be read",
        }


def _literal(text: Any) -> str:
    return str(text).replace("$", r"\$")  # which matplotlib would read as mathematics


@dataclass(frozen=True)
class Comparison:
    trials: pd.DataFrame  # a row a trial, the best first
    swept: list[str]  # the settings that differ, other than the seed

    @classmethod
    def read(cls, folder: Path) -> "Comparison":
        folders = sorted(
            (path.parent for path in folder.rglob(RECORD)), key=lambda path: (len(str(path)), path)
        )
        if not folders:
            raise InvalidInput(f"{folder} holds no runs. Give a sweep's folder, such as one under multirun/.")
        found = [{"trial": str(path.relative_to(folder))} | _trial(path) for path in folders]
        trials = pd.DataFrame(found).reindex(
            columns=["trial", "status", "reason", *MEASURES, "judged_on", "product", "overrides"]
        )
        given = pd.DataFrame([dict(o.lstrip("+").partition("=")[::2] for o in t["overrides"]) for t in found])
        readable = given[trials["status"] != "damaged"].fillna("default")
        differing = [key for key in readable if readable[key].nunique() > 1]
        trials = pd.concat([trials[["trial"]], readable[differing], trials.drop(columns="trial")], axis=1)
        trials[MEASURES] = trials[MEASURES].astype(float)
        return cls(trials.sort_values(RANKED_BY, kind="stable"), [key for key in differing if key != "seed"])

    @cached_property
    def finished(self) -> pd.DataFrame:
        return self.trials[self.trials["status"] == "finished"]

    @cached_property
    def failed(self) -> pd.DataFrame:
        columns = [name for name in ("trial", *self.swept, "seed", "status", "reason") if name in self.trials]
        return self.trials.loc[self.trials["status"] != "finished", columns].fillna("")

    @cached_property
    def ranking(self) -> pd.DataFrame:
        """A row a setting, with the mean and the standard deviation over its seeds.

        Errors against a file's held-out labels and against the engines are ranked apart.
        """
        groups = self.finished.groupby(["judged_on", *self.swept], sort=False)
        table = groups.agg(
            seeds=(RANKED_BY, "size"),
            validation=(RANKED_BY, "mean"),
            spread=(RANKED_BY, "std"),
            test=("rel_l2", "mean"),
            seconds=("train_seconds", "mean"),
            us_per_price=("us_per_price", "mean"),
            best_trial=("trial", "first"),
        )
        table = table.reset_index().sort_values(["judged_on", "validation"], ignore_index=True)
        table.insert(0, "rank", table.groupby("judged_on").cumcount() + 1)
        return table.drop(columns="judged_on") if (table["judged_on"] == "engines").all() else table

    @cached_property
    def commands(self) -> list[str]:
        """What repeats the best trial of each product, and of each kind of reference."""
        best = self.finished.drop_duplicates(["product", "judged_on"])["overrides"]
        return [shlex.join(["pricing-nn", "train", *as_single_run(overrides)]) for overrides in best]

    def text(self) -> str:
        lines = []
        if len(self.finished):
            table = self.ranking.to_string(index=False, float_format="{:.3g}".format, na_rep="-")
            lines += [
                "Ranked by relative L2 error on validation points:",
                table,
                "",
                "To repeat the best single trial:",
                *self.commands,
            ]
        if len(self.failed):
            lines += ["", "Without a result:"]
            for trial in self.failed.to_dict("records"):
                settings = " ".join(f"{key}={trial[key]}" for key in self.swept)
                lines.append(f"  {trial['trial']} {settings}: {trial['status']}: {trial['reason']}")
        return "\n".join(lines)

    def _against(self, key: str) -> Figure:
        figure, axes = panels()
        values = pd.to_numeric(self.finished[key], errors="coerce")
        numeric = bool(values.notna().all())
        trials = self.finished.assign(x=values if numeric else self.finished[key].map(_literal))
        series = [name for name in ("model", "experiment", "asset") if name in self.swept and name != key]
        for label, group in trials.groupby(series) if series else [((), trials)]:
            means = group.groupby("x")[RANKED_BY].mean()
            (line,) = axes.plot(
                means.index, means, "o-" if numeric else "D", label=_literal(" ".join(map(str, label)))
            )
            axes.scatter(group["x"], group[RANKED_BY], s=12, alpha=0.4, color=line.get_color())
        if numeric and 0 < 30 * values.min() < values.max():
            axes.set_xscale("log")
        axes.set(xlabel=_literal(key), ylabel="validation relative L2", yscale="log")
        if series:
            axes.legend(fontsize=8)
        return figure

    def figures(self) -> dict[str, Figure]:
        if self.finished[RANKED_BY].isna().all():
            return {}
        figures = {f"Error against {key}": self._against(key) for key in self.swept}
        for name, label in (
            ("train_seconds", "training time, seconds"),
            ("us_per_price", "cost of a price, microseconds"),
        ):
            figure, axes = panels()
            for model, group in self.finished.groupby("model" if "model" in self.swept else "product"):
                axes.scatter(group[name], group[RANKED_BY], label=_literal(model))
            axes.set(xlabel=label, ylabel="validation relative L2", yscale="log")
            axes.legend(fontsize=8)
            figures[f"Error against {label.split(',')[0]}"] = figure
        return figures

    def write(self, folder: Path) -> None:
        trials = self.trials.assign(overrides=self.trials["overrides"].map(shlex.join))
        write_text(
            folder / "compare.csv",
            trials.map(spreadsheet_safe).rename(columns=spreadsheet_safe).to_csv(index=False),
        )
        write_page(
            folder / "compare.html",
            "comparison.html",
            {title: png(figure) for title, figure in self.figures().items()},
            title=f"{len(self.trials)} trials",
            ranking=self.ranking.astype(object).fillna("-").to_dict("records"),
            failed=self.failed.to_dict("records"),
            commands=self.commands,
        )


def as_single_run(overrides: list[str]) -> list[str]:
    """A `sweep` preset may set more than the swept values, so it stays, with its sweeping switched off."""
    return overrides + ["hydra.mode=RUN"] * any(override.startswith("sweep=") for override in overrides)
