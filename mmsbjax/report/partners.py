"""How much each link amounts to, and so who a node's main partners are."""

from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from jaxtyping import Float

from mmsbjax.network import Network, sides
from mmsbjax.network.pairs import Nodes, find, keys_of, pair_keys
from mmsbjax.posterior import Posterior
from mmsbjax.prediction.cases import in_parts
from mmsbjax.prediction.graph import Graph
from mmsbjax.prediction.sparse import rows_of

COMPARED = 64  # of a node's partners have their common neighbours counted


class Amounts(NamedTuple):
    values: Float[np.ndarray, "links"]
    unit: str | None  # if there is more to say than that each is a link

    @classmethod
    def of(cls, posterior: Posterior, network: Network | None) -> Self:
        """A static result does not keep its weights, so those need the very network that was fitted."""
        links, memory = posterior.observed.links, posterior.correction.memory
        if memory is not None:
            return cls(memory.counts[:, -1].round().astype(float), "number of intervals with a link")
        if network is not None and network.two_mode == posterior.two_mode and (network.amounts != 1).any():
            keys = keys_of(sides.find(posterior.nodes, network.nodes)[network.pairs], posterior.observed.directed)
            if np.array_equal(keys[order := np.argsort(keys)], links):
                return cls(network.amounts[order], "weight" if network.has_weights else "number of rows in the data")
        return cls(np.ones(len(links)), None)


def main_partners(posterior: Posterior, amounts: Amounts, nodes: Nodes, most: int) -> pd.DataFrame:
    """`node`, `partner`, and what was `sent` and `received`, or NaN. Ties go to more common neighbours."""
    links, directed = posterior.observed.links, posterior.observed.directed
    graph = Graph.of(links, np.ones(len(links)), len(posterior.nodes), directed)
    rows = graph.table.matrix[nodes]
    node, partner = nodes[rows_of(rows)], rows.indices
    table = pd.DataFrame({"node": node, "partner": partner, "busy": graph.table.lengths[partner]})
    for way, ends in ("sent", (node, partner)), ("received", (partner, node)):
        table[way] = np.append(amounts.values, np.nan)[find(links, pair_keys(*ends, directed))]
    table["total"] = table[["sent", "received"]].sum(axis=1)

    def leading(table: pd.DataFrame, by: list[str], most: int) -> pd.DataFrame:
        return table.sort_values(by, ascending=False, kind="stable").groupby("node").head(most)

    table = leading(table, ["total", "busy"], COMPARED)
    pairs = table["node"].to_numpy(), table["partner"].to_numpy()
    table = table.assign(**in_parts(lambda *ends: {"common": graph.count(graph.common(*ends)[0])}, *pairs))
    return leading(table, ["total", "common"], most)[["node", "partner", "sent", "received"]]
