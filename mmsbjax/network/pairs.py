"""Pairs of node positions as integer keys, which can be sorted and searched."""

from typing import Any

import numpy as np
from jaxtyping import Bool, Float, Int, Int32, Int64, UInt64

MAX_CACHED_KEYS = 1 << 10

type Nodes = Int[np.ndarray, "pairs"]
type Keys = Int[np.ndarray, "pairs"]
type Pairs = Int[np.ndarray, "pairs 2"]


def pair_keys(source: Nodes, target: Nodes, directed: bool = True) -> Keys:
    """Keys that sort as the pairs do, and stay valid when nodes are added."""
    if not directed:
        source, target = np.minimum(source, target), np.maximum(source, target)
    return (source.astype(np.int64) << 32) | target


def keys_of(pairs: Pairs, directed: bool) -> Keys:
    return pair_keys(pairs[:, 0], pairs[:, 1], directed)


def key_ends(keys: Keys) -> tuple[Nodes, Nodes]:
    return keys >> 32, keys & 0xFFFFFFFF


def key_pairs(keys: Int64[np.ndarray, " pairs"]) -> Int32[np.ndarray, "pairs 2"]:
    pairs = np.empty((len(keys), 2), np.int32)
    pairs[:, 0], pairs[:, 1] = keys >> 32, keys & 0xFFFFFFFF
    pairs.flags.writeable = False
    return pairs


def distinct(values: np.ndarray) -> np.ndarray:
    """As `np.unique`, which hashes integers and is many times slower than this sort."""
    values = np.sort(values)
    return values[np.r_[True, values[1:] != values[:-1]]] if len(values) else values


def find(table: Keys, keys: Keys) -> Int[np.ndarray, "pairs"]:
    """Each key's position in the sorted table, or -1."""
    if not len(table):
        return np.full(len(keys), -1)
    order: Any = np.argsort(keys) if len(table) > MAX_CACHED_KEYS else slice(None)  # sorted searches stay in cache
    at = np.empty(len(keys), int)
    at[order] = np.minimum(np.searchsorted(table, keys[order]), len(table) - 1)
    return np.where(table[at] == keys, at, -1)


def count_links(links: Keys, nodes: int) -> Int[np.ndarray, "nodes"]:
    """Each node's links, at either end."""
    source, target = key_ends(links)
    return np.bincount(source, minlength=nodes) + np.bincount(target, minlength=nodes)


def has_link(pairs: Pairs, nodes: int) -> Bool[np.ndarray, "nodes"]:
    return np.bincount(pairs.ravel(), minlength=nodes) > 0


def pair_lots(keys: Keys, seed: int) -> Float[np.ndarray, "pairs"]:
    """A random number from 0 to 1 for each pair, which owes nothing to the other pairs."""
    return mix_bits(keys.astype(np.uint64) + mix_bits(np.array([seed % 2**64], np.uint64))) / 2.0**64


def mix_bits(values: UInt64[np.ndarray, " values"]) -> UInt64[np.ndarray, " values"]:
    """The output function of SplitMix64 (Steele, Lea and Flood, 2014)."""
    values = values + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        values ^= values >> np.uint64(shift)
        values *= np.uint64(factor)
    return values ^ (values >> np.uint64(31))
