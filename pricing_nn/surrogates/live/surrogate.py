"""Today's cash, plus legs that a network corrects."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from pricing_nn.networks import MAX_NETWORK_SIZE
from pricing_nn.networks.sets import SetNetwork
from pricing_nn.problem import Problem, Trades, stream
from pricing_nn.problem.live.asians import AsianLegs
from pricing_nn.problem.live.barriers import BarrierLegs
from pricing_nn.problem.live.blocks import draw_block
from pricing_nn.problem.live.legs import Legs
from pricing_nn.problem.live.notes import NoteLegs
from pricing_nn.problem.live.problem import MARKETS, LiveProblem
from pricing_nn.surrogates.gated import whitening
from pricing_nn.surrogates.live.asians import asian_parts
from pricing_nn.surrogates.live.barriers import barrier_parts
from pricing_nn.surrogates.live.notes import note_parts
from pricing_nn.surrogates.live.outlook import Outlook
from pricing_nn.surrogates.live.parts import LegParts
from pricing_nn.surrogates.surrogate import Surrogate

PARTS: dict[type[Legs], Callable[[Trades, Outlook], LegParts]] = {
    NoteLegs: note_parts,
    BarrierLegs: barrier_parts,
    AsianLegs: asian_parts,
}


class LiveSurrogate(Surrogate):
    """It is exact in whatever the weights of its legs hold, and symmetric in like assets."""

    form = "live"
    markets = MARKETS
    max_assets = 12
    problem: LiveProblem
    network: SetNetwork
    likeness: Tensor
    centre: Tensor
    gain: Tensor

    def __init__(
        self, problem: Problem, network: dict[str, Any], most_weights: int = MAX_NETWORK_SIZE
    ) -> None:
        assert isinstance(problem, LiveProblem)
        super().__init__(problem, network)
        self.outlook = Outlook(problem)
        self.register_buffer("likeness", self.outlook.likeness())
        rng = stream(0, "calibration")
        parts = [self.raw_parts(draw_block(problem, rng, "training", 16).trades()) for _ in range(64)]
        features = torch.cat([part.features.flatten(0, 1) for part in parts])
        self.register_buffer("centre", features.mean(0))
        self.register_buffer("gain", whitening(features - self.centre, floor=0.05))
        n_outputs = parts[0].gates[0].numel()
        self.network = SetNetwork(
            len(self.centre), n_outputs, problem.n_assets, **network, most_weights=most_weights
        )

    @property
    def row_size(self) -> int:
        return self.problem.n_assets * max(self.network.width, self.outlook.variance[0, 0].numel())

    def raw_parts(self, trades: Trades) -> LegParts:
        parts = PARTS[type(self.problem.legs)](trades, self.outlook)
        marks = self.likeness + 0 * parts.features[..., :1]
        features = [parts.features, marks]
        if self.outlook.dividends:
            escrow = self.outlook.escrow(trades)
            features.append(
                torch.stack(escrow.features(trades.maturity[:, None], trades.values().get("barrier")), 2)
            )
        return parts._replace(features=torch.cat(features, 2))

    def parts(self, trades: Trades) -> LegParts:
        """All that does not depend on the weights."""
        raw = self.raw_parts(trades)
        return raw._replace(features=(raw.features - self.centre) @ self.gain)

    def corrections(self, gates: Tensor, features: Tensor, corr: Tensor) -> Tensor:
        """(n, legs): what the network adds to the bases."""
        links = corr - torch.eye(corr.shape[-1]).to(corr)
        return (gates * self.network(features, 2 * links).unflatten(1, gates.shape[1:])).sum(2)  # type: ignore[no-any-return]

    def legs(self, trades: Trades) -> Tensor:
        """(n, legs)."""
        base, gates, features = self.parts(trades)
        return base + self.corrections(gates, features, trades.values()["corr"])

    def forward(self, trades: Trades) -> Tensor:
        return self.problem.legs.weights(trades).price(self.legs(trades))
