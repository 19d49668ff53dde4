"""What each --effort spends on the chains and on the refiner."""

import dataclasses

from chainsdask.chains.settings import TrainingBudget
from chainsdask.core.catalogue import NORMAL, QUICK, THOROUGH
from chainsdask.networks.refiner.budget import RefinerBudget

# Fewer labelled points get fewer views: more than a dozen of each of a few hundred add nothing.
_POINTS_FOR_FULL_BUDGET = 640
_USUAL_STEPS = 4000
# Few enough rows to be searched exactly, so that nothing waits for pynndescent to compile.
_QUICK = TrainingBudget(views=600, steps=1000, rows=24_000)
# Crops for each labelled point, and the bounds that keep training between one and three minutes on two cores.
_CROPS_A_POINT, _FEWEST_CROPS, _MOST_CROPS = 30, 13_000, 27_000
_THOROUGH_FACTOR = 3


def budget_for(points: int, effort: str = NORMAL) -> TrainingBudget:
    """For so many labelled points."""
    if effort == QUICK:
        return _QUICK
    share = min(max(points / _POINTS_FOR_FULL_BUDGET, 0.5), 1)
    return TrainingBudget(views=round(2000 * share), steps=_USUAL_STEPS, rows=120_000, width=256)


def refiner_budget_for(points: int, effort: str, chains: TrainingBudget) -> RefinerBudget:
    """A user who cuts the chains' steps wants a short training, so the refiner's are cut in step."""
    crops = min(max(_CROPS_A_POINT * points, _FEWEST_CROPS), _MOST_CROPS) * min(chains.steps / _USUAL_STEPS, 1)
    budget = RefinerBudget(round(crops))
    if effort == THOROUGH:
        return dataclasses.replace(budget, crops=_THOROUGH_FACTOR * budget.crops, networks=4, area=208 * 208)
    return budget
