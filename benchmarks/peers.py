"""Other tools on the shared split. Each runs under a Python that has it. Imports and scoring are not timed."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from protocol import HIDDEN_SHARE, Clock, Split, main, read_counts, read_links

GROUPS = 30


def _graph(nodes, links):
    import graph_tool.all as gt

    gt.seed_rng(0)
    np.random.seed(0)
    graph = gt.Graph(nodes, directed=True)
    graph.add_edge_list(links)
    return graph


def _nested_rates(split, state):
    """Degree-corrected block rates. Each level's counts are shrunk towards the level above, as the model's prior is."""
    above, rates = np.zeros(split.nodes, int), np.array([[float(len(split.training))]])
    for level in reversed(range(len(state.levels))):
        _, first, blocks = np.unique(state.project_partition(level, 0).a, return_index=True, return_inverse=True)
        counts = np.ones((len(first),) * 2)
        np.add.at(counts, tuple(blocks[split.training].T), 1)
        parents, totals = np.ix_(above[first], above[first]), np.zeros_like(rates)
        np.add.at(totals, parents, counts)
        above, rates = blocks, counts * rates[parents] / totals[parents]
    result = rates[*above[split.hidden].T]
    for seen, asked in zip(split.training.T, split.hidden.T, strict=True):
        degree = np.bincount(seen, minlength=split.nodes) + 1
        result = result * (degree / np.bincount(above, degree)[above])[asked]
    return result


def graph_tool(path):
    """Its best setting: the nested model, averaged over 100 samples of 10 merge-split sweeps."""
    import graph_tool.all as gt

    split, clock, chances = Split(path), Clock(), 0
    with clock():
        state = gt.minimize_nested_blockmodel_dl(_graph(split.nodes, split.training))
    for _ in range(100):
        with clock():
            state.multiflip_mcmc_sweep(niter=10)
        chances += -np.expm1(-_nested_rates(split, state) / (1 - HIDDEN_SHARE)) / 100
    return split.scores(chances) | clock


def graph_tool_weighted(path, kind="discrete-geometric"):
    """The same with each link's number of rows as a covariate. A link's expected weight is its block's mean."""
    import graph_tool.all as gt

    split, counts, clock, chances, expected = Split(path), read_counts(path), Clock(), 0, 0
    weights = counts[*split.training.T]
    with clock():
        graph = _graph(split.nodes, split.training)
        values = graph.new_ep("int", weights - 1) if kind != "real-normal" else graph.new_ep("double", np.log(weights))
        state = gt.minimize_nested_blockmodel_dl(graph, state_args={"recs": [values], "rec_types": [kind]})
    for _ in range(100):
        with clock():
            state.multiflip_mcmc_sweep(niter=10)
        chance = -np.expm1(-_nested_rates(split, state) / (1 - HIDDEN_SHARE)) / 100
        blocks = np.unique(state.project_partition(0, 0).a, return_inverse=True)[1]
        links = np.ones((blocks.max() + 1,) * 2)
        totals = weights.mean() * links
        np.add.at(links, tuple(blocks[split.training].T), 1)
        np.add.at(totals, tuple(blocks[split.training].T), weights)
        chances, expected = chances + chance, expected + chance * (totals / links)[*blocks[split.hidden].T]
    return split.scores(chances) | split.weight_scores(expected, counts) | clock


def graph_tool_flat(path):
    import graph_tool.all as gt

    network, clock = read_links(path), Clock()
    with clock():
        gt.minimize_blockmodel_dl(_graph(*network))
    return clock


def plain_numpyro(path):
    """The Bernoulli model as a NumPyro user would first write it: dense, with an automatic guide."""
    import jax
    import numpyro
    import numpyro.distributions as dist
    from numpyro.infer import SVI, Trace_ELBO, autoguide

    def model(links, shown):
        memberships = numpyro.sample("memberships", dist.Dirichlet(np.full((len(links), GROUPS), 0.1)).to_event(1))
        blocks = numpyro.sample("blocks", dist.Beta(np.ones((GROUPS, GROUPS)), 1.0).to_event(2))
        chance = (memberships @ blocks @ memberships.T).clip(1e-6, 1 - 1e-6)
        numpyro.sample("links", dist.Bernoulli(chance).mask(shown).to_event(2), obs=links)

    split, clock = Split(path), Clock()
    links, shown = np.zeros((split.nodes,) * 2, np.float32), ~np.eye(split.nodes, dtype=bool)
    links[*split.training.T], shown[*split.hidden.T] = 1, False
    with clock():
        guide = autoguide.AutoNormal(model)
        svi = SVI(model, guide, numpyro.optim.Adam(0.05), Trace_ELBO())
        fitted = svi.run(jax.random.key(0), 3000, jax.device_put(links), jax.device_put(shown), progress_bar=False)
        draws = jax.device_get(guide.sample_posterior(jax.random.key(1), fitted.params, sample_shape=(100,)))
    memberships, blocks = draws["memberships"].mean(axis=0), draws["blocks"].mean(axis=0)
    return split.scores((memberships @ blocks @ memberships.T)[*split.hidden.T]) | clock


def mmsbm(path):
    """Degree-corrected, five starts. It drops a pair whose end it has not seen in that role; those get a low rate."""
    from mmsbm import MMSBM

    split, clock = Split(path), Clock()
    with clock():
        model = MMSBM(GROUPS, GROUPS, iterations=500, sampling=5, seed=0, backend="numba", degree_corrected=True)
        model.fit(pd.DataFrame(split.training, columns=["users", "items"]).assign(ratings=1))
    known = np.isin(split.hidden[:, 0], split.training[:, 0]) & np.isin(split.hidden[:, 1], split.training[:, 1])
    rates = np.full(len(known), 0.5 / split.nodes)
    chance = model.predict_links(pd.DataFrame(split.hidden[known], columns=["users", "items"]))
    rates[known] = -np.log1p(-np.minimum(chance, 1 - 1e-9))
    return split.scores_of_rates(rates) | clock


def probinet(path):
    """CRep, which is told whether the reverse link exists."""
    from probinet.models.classes import GraphData
    from probinet.models.crep import CRep

    split, clock = Split(path), Clock()
    links = np.zeros((split.nodes,) * 2)
    links[*split.training.T] = 1
    with clock():
        data = GraphData(adjacency_tensor=links[None], nodes=list(range(split.nodes)))
        options = {"K": GROUPS, "constrained": False, "out_inference": False, "rng": np.random.default_rng(0)}
        senders, receivers, blocks, reciprocity, _ = CRep(num_realizations=1).fit(data, **options)
    rates = senders @ (np.diag(blocks[0]) if blocks.ndim == 2 else blocks[0]) @ receivers.T
    expected = (rates + reciprocity * rates.T) / (1 - reciprocity**2)
    links[*split.hidden.T] = np.minimum(expected[*split.hidden.T] / (1 - HIDDEN_SHARE), 1)
    return split.scores_of_rates((rates + reciprocity * links.T)[*split.hidden.T]) | clock


def r_lda(path, rscript):
    """Seconds a sweep of the collapsed sampler, by R's own clock."""
    nodes, links = read_links(path)
    program = f"""
        linked <- matrix(FALSE, {nodes}, {nodes}); linked[as.matrix(read.table("links"))] <- TRUE
        run <- function(n) system.time(lda::mmsb.collapsed.gibbs.sampler(linked, {GROUPS}, n, 0.1, list(1, 1)))
        first <- run(1)[["elapsed"]]; cat((run(3)[["elapsed"]] - first) / 2)"""
    with tempfile.TemporaryDirectory() as folder:
        np.savetxt(Path(folder, "links"), links + 1, fmt="%d")
        Path(folder, "run.R").write_text(program)
        return {"seconds": float(subprocess.check_output([rscript, "run.R"], cwd=folder))}


if __name__ == "__main__":
    main(globals())
