"""What a finished run leaves in its folder."""

import io
import math
from pathlib import Path
from typing import Any

from lightning.pytorch.loggers import TensorBoardLogger
from matplotlib.image import imread

from pricing_nn.evaluation.plotting import png
from pricing_nn.evaluation.report import write_report
from pricing_nn.files import write_json
from pricing_nn.pricer import Pricer

# TensorBoard's hparams tab shows every run only if they all declare the same metrics.
HPARAM_METRICS = ("val_rel_l2", "rel_l2", "rmse", "max_error", "r2", "train_seconds")


def open_board(folder: Path, settings: dict[str, Any]) -> TensorBoardLogger:
    board = TensorBoardLogger(folder, name="", version="", default_hp_metric=False)
    board.log_hyperparams(settings, {f"final/{name}": math.nan for name in HPARAM_METRICS})
    return board


def write_results(
    folder: Path, board: TensorBoardLogger, pricer: Pricer, metrics: dict[str, Any], figures: dict[str, Any]
) -> None:
    pictures = {title: png(figure) for title, figure in figures.items()}
    write_report(folder / "report.html", pricer, pictures)
    for title, picture in pictures.items():
        board.experiment.add_image(
            title, imread(io.BytesIO(picture))[:, :, :3], metrics["steps"], dataformats="HWC"
        )
    board.log_metrics({f"final/{name}": metrics[name] for name in HPARAM_METRICS}, metrics["steps"])
    board.finalize("success")
    write_json(folder / "metrics.json", metrics)  # last, so that it marks a finished run
