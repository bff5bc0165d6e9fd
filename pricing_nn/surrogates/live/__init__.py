"""The form that prices one trade on every day of its life."""

from pricing_nn.surrogates.live.surrogate import LiveSurrogate

__all__ = ["LiveSurrogate"]
