"""The grid of moves in all spots and all volatilities, and the one set of scenarios that a book is valued under."""

from itertools import product

import numpy as np

from pricing_nn.books.scenarios import Scenarios
from pricing_nn.risks.probes import ProbedScenarios, Probes

SPOT_CHANGES = (-0.2, -0.1, -0.05, 0.0, 0.05, 0.1, 0.2)
VOL_CHANGES = (-0.05, -0.02, 0.0, 0.02, 0.05)
LADDER = tuple(product(SPOT_CHANGES, VOL_CHANGES))
NO_SCENARIOS = Scenarios([], {"*": 0}, {}, np.zeros(0, int), [])


def joined(own: Scenarios, rungs: tuple[tuple[float, float], ...], probes: Probes) -> ProbedScenarios:
    """The user's scenarios, then the ladder's rungs, and then the probes."""
    of_ladder = [f"ladder: spots {spot:+.0%}, vols {vol:+.0%}" for spot, vol in rungs]
    names = [*own.names, *of_ladder, *probes.names()]
    changes = {}
    for name in dict.fromkeys(["spot_change", "vol_change", *own.changes]):
        changes[name] = np.full((len(names), len(own.keys)), np.nan)
        changes[name][: len(own.names)] = own.changes.get(name, np.nan)
    for name, values in zip(("spot_change", "vol_change"), zip(*rungs)):
        changes[name][len(own.names) : len(own.names) + len(rungs), 0] = values
    days = np.pad(own.days, (0, len(names) - len(own.names)))
    return ProbedScenarios(names, own.keys, changes, days, own.unread, probes.steps)
