"""Labels are never merged on a guess, nor sides parted, but a likely slip is worth a word."""

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from mmsbjax.network import labels
from mmsbjax.network.core import Network
from mmsbjax.network.labels import TEXT


def likely_slips(network: Network) -> list[str]:
    if network.two_mode:
        return _lookalikes(network.source_nodes) + _lookalikes(network.target_nodes)
    sends = np.zeros(len(network.nodes), bool)
    sends[network.pairs[:, 0]] = True
    parted = network.directed and len(network.pairs) > max(len(sends), 10) and not sends[network.pairs[:, 1]].any()
    remark = "no node is both a source and a target; if they are different things, give --two-mode"
    return _lookalikes(network.nodes) + [remark] * parted


def _lookalikes(nodes: pd.Index) -> list[str]:
    if nodes.dtype != TEXT:
        return []
    folded = pd.Index(pd.array(pc.utf8_lower(pc.utf8_normalize(labels.text(nodes), "NFKC")), dtype=TEXT))
    numeric = folded.str.fullmatch(r"-?\d{1,15}(?:\.\d*)?(?:e\+\d\d)?")
    blanks = nodes[folded.isin(["na", "n/a", "nan", "null", "none", "\\n"])]
    found = []
    if len(blanks) and numeric.sum() + len(blanks) == len(nodes):
        found.append(f'"{blanks[0]}" is a node among numbered ones; if it means a missing end, delete its rows')
    keys = pd.Index(folded.astype(float)) if numeric.all() else folded.str.replace(r"\.0*$", "", regex=True)
    if not keys.equals(nodes) and len(repeated := keys[keys.duplicated()]):
        first, second = nodes[keys == repeated[0]][:2]
        more = f" (and {len(repeated) - 1:,} more like them)" * (len(repeated) > 1)
        found.append(f'"{first}" and "{second}"{more} look alike, and are separate nodes')
    return found
