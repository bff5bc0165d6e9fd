"""Which row of a book a live pricer was trained on."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Booking:
    """It is only shown: a pricer knows its trade by the terms. Each tuple has an entry an asset."""

    trade: str  # the row's id
    underlyings: tuple[str, ...]  # an unnamed one is empty
    fixings: tuple[float, ...]  # what the spots are divided by
    spots: tuple[float, ...]  # on the first day, so divided
    date: str  # the first day, as in 2026-03-02; or empty

    def describe(self) -> dict[str, str]:
        has_fixings = set(self.fixings) != {1.0}
        words = {
            "trade": self.trade,
            "underlyings": ", ".join(filter(None, self.underlyings)),
            "initial fixings": ", ".join(f"{fixing:g}" for fixing in self.fixings) if has_fixings else "",
            "first day": self.date,
            "spots on that day": ", ".join(f"{spot:.6g}" for spot in self.spots),
        }
        return {name: word for name, word in words.items() if word}
