"""How well a fit predicts pairs that it had not seen, beside rules that need no model."""

from typing import Any, NamedTuple, Self

import numpy as np

from mmsbjax.prediction.cases import Cases, Features
from mmsbjax.prediction.scores import ranking_scores
from mmsbjax.words import counted, score_text

MEASURES = ("auc", "average_precision")
RECENT_LINKS = 2000  # a stream is judged on its latest interval, and on enough earlier ones to make up so many
STANDARD_ERRORS = 2.5  # by which an AUC must pass a guess's
MODEL = "model"
RULES = {"common neighbours": "common neighbours", "reverse link": "reverse", "own count": "share earlier"}


class Skill(NamedTuple):
    links: float  # that the scores rest on
    scores: dict[str, list[float]]  # the `MEASURES` of the model, and of each rule

    @classmethod
    def of(cls, cases: Cases, features: Features, log_odds: np.ndarray) -> Self | None:
        if cases.linked.all() or not cases.linked.any():
            return None
        rankings = {MODEL: log_odds, "degrees": features["source sends"] + features["target receives"]}
        rankings |= {rule: features[name] for rule, name in RULES.items() if name in features}
        scores = {name: ranking_scores(cases, ranking) for name, ranking in rankings.items()}
        return cls(
            float(cases.linked.sum()), {name: [found[key] for key in MEASURES] for name, found in scores.items()}
        )

    def following(self, earlier: Self | None) -> Self:
        if earlier is None:
            return self
        weights = self.links, float(np.clip(RECENT_LINKS - self.links, 0, earlier.links))
        scores = {
            name: np.average([own, earlier.scores[name]], 0, weights).tolist() for name, own in self.scores.items()
        }
        return type(self)(sum(weights), scores)

    @property
    def is_guesswork(self) -> bool:
        """A guess ranks each link uniformly, with a variance of 1/12."""
        return bool(self.scores[MODEL][0] < 0.5 + STANDARD_ERRORS / np.sqrt(12 * self.links))

    def info(self) -> dict[str, Any]:
        facts: dict[str, Any] = {"held_out_links": round(self.links), "baselines": {}}
        rules = {name: scores for name, scores in self.scores.items() if name != MODEL}
        for column, measure in enumerate(MEASURES):
            facts["baselines"][measure] = best = max(rules, key=lambda name: rules[name][column])
            facts |= {f"held_out_{measure}": self.scores[MODEL][column], f"baseline_{measure}": rules[best][column]}
        return facts

    def sentence(self) -> str:
        facts = self.info()
        auc, precision = (
            f"{score_text(facts[f'held_out_{name}'])} (by {rule} alone, {score_text(facts[f'baseline_{name}'])})"
            for name, rule in facts["baselines"].items()
        )
        links = counted(facts["held_out_links"], "link")
        doubt = " Guessing could do as well." * self.is_guesswork
        return f"On {links} that it had not seen, its AUC is {auc} and its average precision {precision}.{doubt}"
