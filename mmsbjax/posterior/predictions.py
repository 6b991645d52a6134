"""A result's predictions of links, by the user's labels."""

from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd
from jaxtyping import Float

from mmsbjax.errors import require_count
from mmsbjax.network import labels, sides
from mmsbjax.network.pairs import key_ends
from mmsbjax.posterior import lookup
from mmsbjax.posterior.fitted import Fitted
from mmsbjax.posterior.reasons import Reasons
from mmsbjax.prediction import ranking, suggestions
from mmsbjax.prediction.predictor import Predictor


class Predictions(Fitted):
    def predict(
        self, pairs: Any, *, pair_effects: bool = True, unknown: Literal["raise", "prior"] = "raise"
    ) -> Float[np.ndarray, "pairs"]:
        """The probability of a link for each pair of labels. A node has probability 0 of linking to itself.

        Args:
            pairs: A two-column DataFrame or array, or a sequence of 2-tuples.
            pair_effects: Add what is known of that very pair: its neighbourhood, its reverse link and, in a stream,
                its past. Without, the groups alone decide.
            unknown: With `"prior"`, a node that was never seen is taken for an average one or, by a filter, for one
                like the newcomers so far that turns up in the next interval.
        """
        return self._predictor.predict(*lookup.locate_pairs(self.nodes, pairs, unknown), pair_effects)

    def predict_weight(
        self, pairs: Any, *, pair_effects: bool = True, unknown: Literal["raise", "prior"] = "raise"
    ) -> Float[np.ndarray, "pairs"]:
        """The expected weight of each pair, in the network's own units, where no link counts as 0.

        It is what `predict` gives, with the same arguments, times the weight that the model expects of such a link.
        """
        size, ends = self._weight_per_event, lookup.locate_pairs(self.nodes, pairs, unknown)
        events = self._predictor.events_per_link(*ends) if "burstiness" in self.pool.sites else 1
        return size * events * self._predictor.predict(*ends, pair_effects)

    def explain(self, pairs: Any, *, unknown: Literal["raise", "prior"] = "raise") -> pd.DataFrame:
        """For up to 10,000 pairs, the `probability` that `predict` gives, and the `reasons` that raise it, in words.

        The strongest comes first. A reason is given only if it raises the odds by half or more, so there may be none.
        """
        table = pd.DataFrame(dict(zip(("source", "target"), labels.as_pairs(pairs), strict=True)))
        source, target = lookup.locate_pairs(self.nodes, table, unknown)
        told = self._reasons.for_pairs(source, target)
        return table.assign(probability=self._predictor.predict(source, target), reasons=told)

    def top_links(self, n: int = 20, *, source: Any = None, new_only: bool = False) -> pd.DataFrame:
        """The `n` pairs that `predict` ranks highest, as `source`, `target` and `probability`.

        Beyond about 300 nodes they are chosen from candidates, so a few may be missed, unless `source` is given.

        Args:
            n: How many.
            source: Only the links from this node.
            new_only: Leave out the pairs that have been linked.
        """
        sender = None if source is None else int(self.locate([source], "source")[0])
        keys, probability = ranking.likeliest(self._predictor, require_count(n, "n"), sender, new_only)
        return sides.pair_labels(self.nodes, *key_ends(keys)).assign(probability=probability)

    def top_links_by_node(self, n: int = 3, nodes: Any = None) -> pd.DataFrame:
        """Each node's `n` likeliest new links, as `node`, `source`, `target` and `probability`.

        They are the links that it would send or, for a target of a two-mode network, receive. They are chosen from
        candidates, so a few may be missed: `top_links(source=...)` is exact, and far slower for many nodes.

        Args:
            n: How many for each node.
            nodes: By default, all that have a link. With two modes, (side, label) pairs where both sides have a label.
        """
        chosen = np.flatnonzero(self.reliability.main >= 0) if nodes is None else self.locate(nodes)
        found = suggestions.likeliest_for(self._predictor, chosen, require_count(n, "n"))
        owners = sides.titled(self.nodes[found.node]).to_frame(index=False)
        return owners.join(sides.pair_labels(self.nodes, found.source, found.target)).assign(
            probability=found.probability
        )

    @cached_property
    def _reasons(self) -> Reasons:
        return Reasons(self._predictor, self.attributes, self.groups, self.pool, self.reliability)

    @cached_property
    def _predictor(self) -> Predictor:
        return Predictor(
            self.pool.forecasts or self.pool.means, self.pool.weights, self.observed, len(self.nodes), self.correction
        )
