"""Whether a fit can be trusted, in figures and in plain words."""

import textwrap
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float

from mmsbjax.inference.pooling import AGREEMENT, Pool
from mmsbjax.inference.run import MemberKind, Run
from mmsbjax.network.pairs import Keys, key_ends
from mmsbjax.posterior.arviz_export import SAMPLE_DIMS
from mmsbjax.posterior.reliability import Hold, Reliability

HIGHEST_R_HAT, LOWEST_ESS = 1.05, 100
FEWEST_DRAWS = 8  # of a chain; each is split in two, and fewer say nothing
TUNING_DIVERGENCES = 4  # a chain
WATCHED_LINKS, WORST_SHARE = 40, 0.1
COLUMNS = ["mean", "sd", "r_hat", "ess_bulk", "ess_tail"]
PLAIN_NAMES = {
    "log_likelihood": "the log-likelihood",
    "purity": "the purity of memberships",
    "within_groups": "the share of links within groups",
    "link_probability": "the probability of some links",
}

type Trace = Float[np.ndarray, "chains draws ..."]
type Finding = tuple[bool, str]  # whether all is well, and a sentence or two


@dataclass(frozen=True, eq=False, repr=False)
class Diagnostics:
    """How far a fit can be trusted.

    Attributes:
        verdict: The findings in plain words, beginning with how far the groups held across independent runs.
        ok: Whether the groups held, can be told apart, and the method ran as it should. A single chain
            must have converged instead of holding.
        table: For Markov chains, R-hat and effective sample sizes of quantities that do not depend on the groups'
            labels. SVI on a static model has a row for each start, and a filter for each particle.
        members: A row for each chain, start or particle: its `agreement` (the share of membership that it has in
            common with the best), whether that is the `same_mode`, its `weight` in predictions, and its `family`.
            Families are independent of each other.
        divergences: The divergent transitions after warm-up of NUTS, or of CEMMB's default; None for other methods.
        converged: Whether R-hat and the sample sizes are good enough for precise intervals; None without chains.
    """

    verdict: str
    ok: bool
    table: pd.DataFrame
    members: pd.DataFrame
    divergences: int | None = None
    converged: bool | None = None

    def __repr__(self) -> str:
        table = self.table.to_string(float_format="{:,.3f}".format, max_rows=20) if len(self.table) else ""
        return f"{textwrap.fill(self.verdict, 100)}\n\n{table}".strip()


def diagnose(pool: Pool, links: Keys, reliability: Reliability, twins: list[tuple[Any, Any]]) -> Diagnostics:
    run, hold = pool.run, reliability.hold
    table = members = _members(pool)
    findings, converged = [(hold not in (Hold.PARTIAL, Hold.NONE), reliability.headline())], None
    if twins and hold is not Hold.NONE:  # runs can agree on groups that are alike
        findings.insert(0, _twins(twins))
    else:
        findings += _cure(hold, run)
    if run.kind is MemberKind.CHAIN:
        table = mixing_table(label_free(pool, links))
        converged, text = _mixing(table, pool)
        # Where runs can be compared, that is the test of what is reported. Mixing then bears on intervals alone.
        findings += [(converged or (len(table) > 0 and reliability.runs > 1), text), *_divergences(run)]
    elif run.kind is MemberKind.START:
        findings.append(_optimisation(run))
    else:
        findings += _weights(pool)
    if run.kind is not MemberKind.PARTICLE and (lagging := int((pool.weights == 0).sum())):
        text = f"The results leave out {lagging} of the {len(members)} {run.kind.value}s, for fitting much worse."
        findings.append((2 * lagging <= len(members), text))
    verdict = " ".join(text for _, text in findings)
    return Diagnostics(verdict, all(well for well, _ in findings), table, members, run.divergences, converged)


def _members(pool: Pool) -> pd.DataFrame:
    columns = {"agreement": pool.agreement, "same_mode": pool.agreement >= AGREEMENT, "weight": pool.weights}
    members = pd.DataFrame(columns | {"family": pool.families}).rename_axis(pool.run.kind.value)
    for name in {"log_likelihood", "elbo"} & set(pool.run.statistics):
        trace = pool.run.statistics[name]
        last = max(trace.shape[1] // (20 if name == "elbo" else 2), 1)
        members[name] = trace[:, -last:].mean(axis=1, dtype=float)
    return members


def label_free(pool: Pool, links: Keys) -> dict[str, Trace]:
    """Traces that stay the same if the groups are renumbered."""
    traces = {name: trace for name, trace in pool.run.statistics.items() if name == "log_likelihood"}
    factors = pool.samples
    if factors is None or factors.blocks.shape[1] < FEWEST_DRAWS:
        return traces
    if factors.shape.width > 1:
        shares = factors.memberships()
        traces["purity"] = np.einsum("...ng,...ng->...", shares, shares) / shares.shape[-2]
    if factors.shape.width > 1 and not factors.two_mode:
        sent, received = (np.einsum("...ng->...g", part) for part in (factors.senders, factors.receivers))
        events = sent[..., :, None] * factors.blocks * received[..., None, :]
        traces["within_groups"] = np.einsum("...gg->...", events) / events.sum(axis=(-2, -1))
    watched = links[:: len(links) // WATCHED_LINKS + 1]
    traces["link_probability"] = factors.probabilities(*key_ends(watched))
    # A site with an axis may be indexed by group, and so may differ between chains that agree.
    return {name: values for name, values in pool.sites.items() if values.ndim == 2} | traces


def mixing_table(traces: dict[str, Trace]) -> pd.DataFrame:
    """A row for each trace. One with further axes gets the R-hat and sample sizes that its worst tenth are beyond."""
    rows = {}
    for name, trace in traces.items():
        trace = trace.reshape(*trace.shape[:2], -1).astype(float)
        varying = trace[..., np.ptp(trace, axis=(0, 1)) > 0]
        if trace.shape[1] >= FEWEST_DRAWS and varying.size:
            rows[name] = [trace.mean(), trace.std(axis=(0, 1)).mean(), *_mixing_figures(varying)]
    return pd.DataFrame.from_dict(rows, orient="index", columns=COLUMNS, dtype=float).rename_axis("quantity")


def _mixing_figures(trace: Float[np.ndarray, "chains draws parts"]) -> list[float]:
    import arviz as az
    import xarray as xr

    half = trace.shape[1] // 2
    # ArviZ gives no R-hat for one chain, whose halves can still be compared.
    compared = trace if len(trace) > 1 else np.concatenate([trace[:, :half], trace[:, -half:]])
    whole, parted = (xr.Dataset({"trace": ((*SAMPLE_DIMS, "part"), values)}) for values in (trace, compared))
    with np.errstate(divide="ignore", invalid="ignore"):  # a chain that is stuck has no variance
        r_hat = az.rhat(parted)["trace"].values
        sizes = [az.ess(whole, method="bulk"), az.ess(whole, method="tail", prob=(0.05, 0.95))]
    worst = np.quantile(np.where(np.isnan(r_hat), np.inf, r_hat), 1 - WORST_SHARE, method="nearest")
    return [worst, *(np.quantile(size["trace"].values, WORST_SHARE, method="nearest") for size in sizes)]


def _plain(quantity: str) -> str:
    return PLAIN_NAMES.get(quantity, quantity)


def _twins(twins: list[tuple[Any, Any]]) -> Finding:
    one, other = twins[0]
    more = f", nor can {len(twins) - 1:,} other pair{'s' * (len(twins) > 2)}" * (len(twins) > 1)
    return False, (
        f"Groups {one} and {other} cannot be told apart{more}: merged, they would explain the links as well. "
        "Do not read anything into which of them a node is in, and try fewer groups."
    )


def _cure(hold: Hold, run: Run) -> list[Finding]:
    is_filter = run.kind is MemberKind.PARTICLE
    if hold is Hold.UNKNOWN:
        return [(True, f"Use several {'island' if is_filter else run.kind.value}s to see.")]
    if hold in (Hold.PARTIAL, Hold.NONE):
        cure = "Fewer groups, or a longer half-life," if is_filter else "Fewer groups"
        return [(True, f"{cure} may hold better. Predictions pool the runs, and do not depend on their agreeing.")]
    return []


def _mixing(table: pd.DataFrame, pool: Pool) -> Finding:
    longer = f"more {pool.run.unit}"
    if not len(table):
        return False, f"The run is too short to tell whether it converged: ask for {longer}."
    r_hat, ess = table["r_hat"].max(), table["ess_bulk"].min()
    basis = " Few draws were kept, so this rests on the log-likelihood alone." * (
        list(table.index) == ["log_likelihood"]
    )
    if r_hat > HIGHEST_R_HAT:
        found = f"R-hat is {r_hat:.2f} for {_plain(table['r_hat'].idxmax())}, above {HIGHEST_R_HAT}"
    elif ess < LOWEST_ESS:
        found = f"{_plain(table['ess_bulk'].idxmin())} has {ess:.0f} effective draws, under {LOWEST_ESS}"
    else:
        subject = "The chains have" if len(pool.weights) > 1 else "The chain has"
        return (
            True,
            f"{subject} converged: R-hat is at most {r_hat:.2f}, with {ess:,.0f} effective draws or more.{basis}",
        )
    return False, f"Intervals are rough, since {found}; {longer} may help.{basis}"


def _divergences(run: Run) -> list[Finding]:
    if not (count := run.divergences):
        return [] if count is None else [(True, "No transition diverged.")]
    diverging = run.statistics["diverging"]
    found = f"{count:,} of {diverging.size:,} transitions diverged"
    if run.levelled_off is None:
        return [(False, f"{found}, which can bias the draws: raise target_acceptance.")]
    # The sampler that follows SVI shortens its step at each one, so a few are part of its tuning.
    if count <= TUNING_DIVERGENCES * len(diverging):
        return []
    return [(False, f"{found}, which slowed the chains: check them against mx.NUTS().")]


def _optimisation(run: Run) -> Finding:
    return bool(run.levelled_off), (
        f"{run.method} stopped after {run.length:,} steps: {run.stopped}. Its draws come from an approximation, "
        "so R-hat does not apply and it gives no intervals."
    )


def _weights(pool: Pool) -> list[Finding]:
    """Only particles that share an island are weighed against each other."""
    count, islands, ess = len(pool.weights), len(set(pool.families)), pool.run.ess or 0
    if count == islands:
        return []
    text = (
        f"The last interval's effective sample size was {ess:.1f} of {count:,} particles. Those of one island share "
        "ancestors, so they are not independent."
    )
    return [(islands > 1 or ess >= count / 2, text)]
