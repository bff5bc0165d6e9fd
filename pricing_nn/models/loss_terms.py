"""Users' extra loss terms."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pricing_nn.errors import InvalidInput, Unsupported
from pricing_nn.networks import row_jacobian
from pricing_nn.problem import Batch, Domain, sample, stream
from pricing_nn.surrogates import Surrogate
from pricing_nn.surrogates.gated import Residual, Residuals
from pricing_nn.user_code import blaming, first_line, name_of

# term(price, trade): `price` takes a pricer's keywords, and `trade` has those of n random trades, as tensors.
# It returns residuals, whose mean square joins the loss, or one number, which joins it as it is.
LossTerm = Callable[[Callable[..., Tensor], dict[str, Tensor]], Tensor]
Losses = LossTerm | Sequence[LossTerm] | Mapping[str, LossTerm] | None

N_TRADES = 512
_SIGNATURE = "A term is a function of (price, trade) that returns a tensor, as in price(**trade).relu()."


def named_terms(losses: Losses) -> dict[str, LossTerm]:
    """Each term by the name under which it is logged."""
    if losses is None:
        return {}
    if isinstance(losses, Mapping):
        terms = {str(name): term for name, term in losses.items()}
    else:
        terms = {}
        listed: Sequence[Any] = losses if isinstance(losses, list | tuple) else [losses]
        for term in listed:
            name = name_of(term).strip("<>")
            terms[f"{name}_{len(terms) + 1}" if name in terms else name] = term
    for term in terms.values():
        if not callable(term):
            raise InvalidInput(f"losses has {term!r:.60}. {_SIGNATURE}")
    return terms


def pieces(blocks: Residuals) -> Iterator[tuple[str, Tensor]]:
    """What each of the blocks of `LossTerms.draw` adds to the loss."""
    for name, block in blocks:
        value = block()
        yield name, value.square().sum() if value.ndim else value


class LossTerms:
    """The terms of one surrogate. Each is tried before any work."""

    def __init__(self, surrogate: Surrogate, losses: Losses) -> None:
        self.surrogate = surrogate
        self.terms = named_terms(losses)
        self.domain = Domain(surrogate.problem)
        self.n_trades = max(16, min(N_TRADES, 2**20 // surrogate.row_size))
        weights = [weight for weight in surrogate.parameters() if weight.requires_grad]
        for name, block in self._trial():
            with blaming(f"The loss term {name} failed", _SIGNATURE):
                value = block()
            if not value.requires_grad or all(
                slope is None for slope in torch.autograd.grad(value.sum(), weights, allow_unused=True)
            ):
                raise InvalidInput(
                    f"The loss term {name} has no gradient, so it could change nothing. Compute it from price, "
                    "in torch, and give autograd.grad create_graph=True."
                )
            if not value.isfinite().all():
                raise InvalidInput(
                    f"The loss term {name} is NaN or infinite before training. Keep it finite."
                )

    def _trial(self) -> Residuals:
        return self.draw(stream(0, "trial"))

    def price(self, **trade: Any) -> Tensor:
        """The surrogate's prices, from the keywords of `Pricer.price`. Ranges may be overstepped, as by a bump."""
        problem, domain = self.surrogate.problem, self.domain
        known = [*problem.ranges, *problem.fixed]
        if unknown := trade.keys() - set(known):
            raise InvalidInput(f"A loss term gave price {min(unknown)}. It takes: {', '.join(known)}.")
        if missing := problem.ranges.keys() - trade.keys():
            raise InvalidInput(f"A loss term gave price no {min(missing)}. Call it as in price(**trade).")
        batch = Batch(trade, problem.n_assets, problem.kinds)
        [(_, given)] = batch.chunks(batch.size)
        given = {name: value.to(self.surrogate.device) for name, value in given.items()}
        rescaled, factor = domain.rescale(given)
        for name, breach in domain.breaches(
            {k: v.detach() for k, v in rescaled.items() if k in problem.fixed}
        ):
            if breach.any():
                raise InvalidInput(f"A loss term moves {name}, which training holds fixed. Give it a range.")
        trades = problem.bind({name: rescaled[name] for name in problem.ranges})
        return (factor * self.surrogate(trades)).reshape(batch.shape)

    def draw(self, rng: np.random.Generator) -> Residuals:
        """A block for each term, on fresh trades of the domain."""
        problem = self.surrogate.problem
        values = sample(problem, self.n_trades, rng, device=self.surrogate.device).values()
        trade = {name: values[name] for name in problem.ranges}
        if problem.n_assets == 1:
            trade = {name: value.reshape(len(value)) for name, value in trade.items()}
        return [(name, self._block(name, trade)) for name in self.terms]

    def _block(self, name: str, trade: dict[str, Tensor]) -> Residual:
        def evaluate() -> Tensor:
            is_differentiable = torch.is_grad_enabled()
            with torch.enable_grad():  # a term may take slopes of the price, in validation too
                inputs = {key: value.clone().requires_grad_() for key, value in trade.items()}
                value = self.terms[name](self.price, inputs)
            if not isinstance(value, Tensor):
                raise InvalidInput(f"The loss term {name} returned a {type(value).__name__}. {_SIGNATURE}")
            value = value.double() if is_differentiable else value.double().detach()
            return value.flatten() / max(1, value.numel()) ** 0.5 if value.ndim else value

        return evaluate

    def check_rows(self) -> None:
        """Refuses a term that has no Jacobian row by row, which Levenberg-Marquardt needs."""
        for name, block in self._trial():
            try:
                cause = self._obstacle_to_rows(block)
            except (RuntimeError, ValueError, IndexError) as error:
                cause = f"its residuals do not line up with its prices ({first_line(error)})"
            if cause:
                raise Unsupported(
                    f"Levenberg-Marquardt cannot take the loss term {name}: {cause}. Return one residual for "
                    "each trade, from that trade's prices alone, or use optimizer=adam."
                )

    def _obstacle_to_rows(self, block: Residual) -> str | None:
        network = self.surrogate.network
        values = block()
        if not values.ndim:
            return "it is one number, and no sum of squares"
        mix = torch.from_numpy(stream(0, "mix").standard_normal(len(values))).to(values)
        weights = [weight for weight in network.parameters() if weight.requires_grad]
        slopes = torch.autograd.grad(mix @ values, weights, materialize_grads=True)
        expected = torch.cat([slope.flatten() for slope in slopes]).double()
        found = mix @ row_jacobian(network, block)[1].double()
        return "it mixes trades" if (found - expected).norm() > 0.02 * expected.norm() + 1e-12 else None
