"""Learning a static fit's correction, from the links that its rehearsal had not seen."""

from dataclasses import replace
from functools import partial

import numpy as np
from jaxtyping import Bool

from mmsbjax.inference.pooling import Pool
from mmsbjax.inference.rehearsal import Rehearsal
from mmsbjax.network import sides
from mmsbjax.network.observed import Observed
from mmsbjax.network.pairs import Nodes
from mmsbjax.prediction import sampling
from mmsbjax.prediction.neighbourhood import ISOLATION, SHORT_WALKS
from mmsbjax.prediction.predictor import Correction, Predictor
from mmsbjax.prediction.reciprocity import fit_odds_ratio
from mmsbjax.prediction.regression import can_learn, learn
from mmsbjax.prediction.skill import Skill
from mmsbjax.threads import run_in_background

FEWEST_DRAWS, MOST_DRAWS = 4000, 10_000  # of each kind


def static_correction(pool: Pool, observed: Observed, nodes: int) -> Correction:
    """From the links that were hidden in the pool's rehearsal. Without one, the reverse link is all that is added."""
    with run_in_background(partial(_with_reciprocity, Predictor(pool.means, pool.weights, observed, nodes))) as future:
        learned = Correction() if pool.rehearsal is None else _learn_correction(pool.rehearsal, observed, nodes)
    return replace(learned, odds_ratio=future.result().correction.odds_ratio)


def _learn_correction(rehearsal: Rehearsal, observed: Observed, nodes: int) -> Correction:
    (hiding, factors, weights), correction = rehearsal, Correction()
    random, hidden = np.random.default_rng(hiding.seed), hiding.hides(observed.links)
    shown = replace(observed, links=observed.links[~hidden])
    predictor = _with_reciprocity(Predictor(factors, weights, shown, nodes, hiding=hiding))
    graph, count = predictor.neighbourhood.graph, int(np.clip(2 * hidden.sum(), FEWEST_DRAWS, MOST_DRAWS))
    far = predictor.neighbourhood.affordable() - {SHORT_WALKS}  # which add nothing to the votes
    # Nodes that are cut off are few and odd, so the regression must see enough of their pairs.
    cut_off = predictor.neighbourhood.isolation[:nodes] ** 2 if far & {*ISOLATION} else np.ones(nodes)
    ends = sides.ends(observed.sides, nodes)
    even = ends / ends.sum(axis=1, keepdims=True)
    draws = [sampling.by_shares(random, graph.degrees[:2, :nodes] / graph.degrees[0].sum() + 0.5 * even, count)]
    draws += [sampling.by_shares(random, ends * cut_off / cut_off.sum() + even, count // 4)]
    # No two steps lead from a source to a target, so two modes have more of the busy nodes' pairs instead.
    busy = graph.degrees[:2, :nodes]
    draws += (
        sampling.by_walks(random, graph, count) if observed.sides is None else [sampling.by_shares(random, busy, count)]
    )

    def is_absent(source: Nodes, target: Nodes) -> Bool[np.ndarray, "pairs"]:
        return ~observed.is_linked(source, target) & ~observed.is_unobserved(source, target)

    cases, boost = sampling.sample_cases(observed.links[hidden], hidden.mean(), draws, is_absent, observed.directed)
    log_odds, features = predictor.describe(*predictor.oriented(*cases[:2]), predictor.neighbourhood, far)
    if can_learn(cases.linked):
        regression, left_out = learn(features, log_odds + boost, cases.linked)
        correction, log_odds = replace(correction, regression=regression), log_odds + left_out
    return replace(correction, skill=Skill.of(cases, features, log_odds))


def _with_reciprocity(predictor: Predictor) -> Predictor:
    return replace(predictor, correction=Correction(odds_ratio=fit_odds_ratio(predictor.observed, predictor.by_groups)))
