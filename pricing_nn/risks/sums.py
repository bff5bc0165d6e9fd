"""Sensitivities added up, by trade or by key."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from pricing_nn.risks.sensitivities import CONVERSION


class Sums:
    """`entries` are those of `Sensitivities`, and `unpriced` (n,) masks the rows with no price."""

    def __init__(self, entries: pd.DataFrame, unpriced: np.ndarray) -> None:
        is_known = entries["value"].notna()
        self._entries = entries.assign(is_known=is_known, lacks=~is_known & ~unpriced[entries["row"]])
        self._unpriced = unpriced

    def by_trade(self, measure: str) -> np.ndarray:
        """(n,): summed over the trade's own underlyings. Converting its value could cancel those, or double them."""
        entries = self._entries[self._entries["measure"] == measure]
        entries = entries[entries["other"] != CONVERSION]
        sums = np.bincount(entries["row"], entries["value"], len(self._unpriced))
        return np.where(self._unpriced, np.nan, sums)

    def lacking(self) -> dict[str, np.ndarray]:
        """For each measure, the rows that have a price and lack some of it."""
        lacking = self._entries[self._entries["lacks"]]
        return {str(measure): rows.unique() for measure, rows in lacking.groupby("measure")["row"]}

    def by_key(self, keys: Sequence[str], measures: dict[str, str]) -> pd.DataFrame:
        """A row a key, with each measure under its column's name, its error, and how many trades are `missing`.

        Errors add up in full. An unpriced row is missing from every total, since even its names may be at fault.
        """
        entries = self._entries[self._entries["measure"].isin(measures)].infer_objects()
        by = ["key", "other"][: len(keys)]
        has_any = entries.groupby(by)["is_known"].any()
        table = pd.DataFrame(index=has_any.index)
        for measure, column in measures.items():
            sums = entries[entries["measure"] == measure].groupby(by)[["value", "error"]].sum(min_count=1)
            sums = sums.reindex(table.index, fill_value=0.0).where(has_any, axis=0)
            table[column] = sums["value"]
            table[f"{column}_error"] = sums["error"]
        lacking = entries[entries["lacks"]].groupby(by)["row"].nunique()
        table["missing"] = lacking.reindex(table.index, fill_value=0) + self._unpriced.sum()
        return table.rename_axis(list(keys)).reset_index()
