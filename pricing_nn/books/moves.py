"""Changes to the markets of a batch of trades, and the trades after them."""

from dataclasses import dataclass, fields, replace

import numpy as np
import torch

from pricing_nn.books.market_data.nearest import nearest_valid
from pricing_nn.errors import Unsupported
from pricing_nn.markets import Carry, Curve, Quanto
from pricing_nn.markets.buckets import with_buckets_shifted
from pricing_nn.parameters import eigenvalue_below
from pricing_nn.problem import Trades


@dataclass(frozen=True)
class Moves:
    """For n trades on d assets. That of the spots is relative, and the others are added.

    The first five move the trades' numbers, which have a row a trade. The others move terms, which a batch shares.
    """

    spot: np.ndarray  # (n, d)
    vol: np.ndarray  # (n, d)
    rate: np.ndarray  # (n,)
    dividend: np.ndarray  # (n, d): a rise in a quanto's foreign rate is a fall in its yield
    corr: np.ndarray  # (n, d, d)
    days: np.ndarray  # (n,)
    fx_vol: np.ndarray  # (n, d)
    fx_corr: np.ndarray  # (n, d)
    bucket: np.ndarray  # (n,): which of an asset's expiries `bucket_vol` moves
    bucket_vol: np.ndarray  # (n, d)

    @classmethod
    def none(cls, n: int, d: int) -> "Moves":
        by_asset = {name: np.zeros((n, d)) for name in ("spot", "vol", "dividend", "fx_vol", "fx_corr")}
        return cls(
            **by_asset,
            rate=np.zeros(n),
            corr=np.zeros((n, d, d)),
            days=np.zeros(n, int),
            bucket=np.zeros(n, int),
            bucket_vol=np.zeros((n, d)),
        )

    def __getitem__(self, rows: np.ndarray) -> "Moves":
        return Moves(*(getattr(self, field.name)[rows] for field in fields(self)))

    def term_keys(self) -> list[np.ndarray]:
        """For `alike`: the trades that agree in these stay one batch."""
        return [self.days, self.bucket, *self.bucket_vol.T, *self.fx_vol.T, *self.fx_corr.T]

    def path_keys(self) -> list[np.ndarray]:
        """Likewise for the moves that differ in the spots alone."""
        pairs = list(self.corr.reshape(len(self.corr), -1).T) if self.corr.any() else []
        return [*self.term_keys(), self.rate, *self.vol.T, *self.dividend.T, *pairs]

    def is_still(self) -> np.ndarray:
        """(n,): the trades that nothing moves."""
        moved = np.asarray(self.spot.any(1))
        for key in self.path_keys():
            moved |= key != 0
        return ~moved

    def applied(self, trades: Trades) -> Trades:
        """All but `days`, for moves that agree in their `term_keys`."""
        values = trades.values()
        moved = {"spot": trades.spot * torch.from_numpy(1 + self.spot)}
        for name in ("rate", "dividend", "corr"):
            change = getattr(self, name)
            if change.any():
                if name not in values:
                    raise Unsupported(f"a scenario moves its {name}, and {trades.market.name()} has none.")
                moved[name] = values[name] + torch.from_numpy(change)
        if "corr" in moved:
            moved["corr"] = _possible(moved["corr"])
        trades = trades.with_values(**moved)
        if self.vol.any():
            trades = trades.with_vol_shifted(torch.from_numpy(self.vol))

        market = trades.market
        if self.bucket_vol.any():
            market = with_buckets_shifted(market, int(self.bucket[0]), self.bucket_vol[0].tolist())
        if self.fx_vol.any() or self.fx_corr.any():
            assert isinstance(market, Carry)
            quantos = map(_moved_quanto, market.for_assets(market.quantos), self.fx_vol[0], self.fx_corr[0])
            market = replace(market, quantos=tuple(quantos))
        return replace(trades, market=market)


def _possible(corr: torch.Tensor) -> torch.Tensor:
    """(n, d, d): each matrix, or the nearest valid one."""
    corr = corr.clamp(-1, 1)
    invalid = eigenvalue_below(corr, 0)
    if invalid.any():
        distinct, places = corr[invalid].unique(dim=0, return_inverse=True)
        corr[invalid] = torch.from_numpy(np.stack(list(map(nearest_valid, distinct.numpy()))))[places]
    return corr


def _moved_quanto(quanto: Quanto | None, vol_change: float, corr_change: float) -> Quanto | None:
    if quanto is None:
        return None
    times = np.array(quanto.fx_vols.times)
    vols = np.add(quanto.fx_vols.values, vol_change).clip(0)
    variances = np.maximum.accumulate(vols**2 * times)  # where it would fall, it stands still
    fx_vol = Curve(tuple(times), tuple(np.sqrt(variances / times))) if vol_change else quanto.fx_vol
    return Quanto(quanto.foreign_rate, fx_vol, float(np.clip(quanto.fx_corr + corr_change, -1, 1)))
