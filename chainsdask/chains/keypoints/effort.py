"""What each --effort spends on the chains and on the networks."""

from chainsdask.chains.presets import PRESETS
from chainsdask.chains.settings import TrainingBudget
from chainsdask.core.catalogue import NETWORK, NORMAL, QUICK, THOROUGH
from chainsdask.core.method import TrainingSet
from chainsdask.core.settings import Change
from chainsdask.networks.training import NetworkBudget, NetworkSetup
from chainsdask.networks.unet.training import usual_seconds

# Fewer labelled points get fewer views: more than a dozen of each of a few hundred add nothing.
_POINTS_FOR_FULL_BUDGET = 640
_USUAL_STEPS = 4000
# Few enough rows to be searched exactly, so that nothing waits for pynndescent to compile.
_QUICK = TrainingBudget(views=600, steps=1000, rows=24_000)
# Crops for each labelled point, and the bounds that keep training between one and three minutes on two cores.
_CROPS_A_POINT, _FEWEST_CROPS, _MOST_CROPS = 30, 12_000, 28_000
# For the centroid network. With several individuals, training may take five minutes.
_TILES, _QUICK_TILES = 14_000, 1200
_THOROUGH_FACTOR = 3.5
# About what the chains take on two cores.
_CHAINS_SECONDS, _QUICK_CHAINS_SECONDS, _BACKBONE_SECONDS = 35.0, 10.0, 70.0


def budget_for(points: int, effort: str = NORMAL) -> TrainingBudget:
    """For so many labelled points."""
    if effort == QUICK:
        return _QUICK
    share = min(max(points / _POINTS_FOR_FULL_BUDGET, 0.5), 1)
    return TrainingBudget(views=round(2000 * share), steps=_USUAL_STEPS, rows=120_000, width=256)


def network_budget_for(subjects: int, training_set: TrainingSet, given: Change, setup: NetworkSetup) -> NetworkBudget:
    """A user who cuts the chains' steps wants a short training, so the networks' are cut in step."""
    effort = training_set.effort
    points = subjects * len(training_set.parts)
    factor = min(given.get("steps", budget_for(points).steps) / _USUAL_STEPS, 1)
    if effort == THOROUGH:
        factor *= _THOROUGH_FACTOR
    crops = 0
    if given.get("refine", PRESETS[training_set.preset].has_refiner and effort != QUICK):
        crops = given.get("crops", round(factor * min(max(_CROPS_A_POINT * points, _FEWEST_CROPS), _MOST_CROPS)))
    tiles = 0
    if setup.has_several:
        tiles = given.get("tiles", _QUICK_TILES if effort == QUICK else max(round(factor * _TILES), _QUICK_TILES))
    if effort == THOROUGH:
        return NetworkBudget(crops, tiles, networks=4, area=224 * 224, fineness=3.5)
    return NetworkBudget(crops, tiles)


def expected_seconds(training_set: TrainingSet, budget: NetworkBudget) -> float:
    """For `TaskRunner.expect`, as training starts."""
    chains = _QUICK_CHAINS_SECONDS if training_set.effort == QUICK else _CHAINS_SECONDS
    if training_set.descriptor == NETWORK:
        chains += _BACKBONE_SECONDS
    return chains + usual_seconds(budget.pictures)
