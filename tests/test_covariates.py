"""Attributes in a fit: as covariates, and as descriptions of the groups."""

import numpy as np
import pandas as pd
import pytest
from helpers import accuracy, planted

import mmsbjax as mx

TEAMS, LINKED = np.arange(130) % 3, 120
RANDOM = np.random.default_rng(0)
PEOPLE = pd.DataFrame(
    {
        "name": [f"node {node}" for node in range(130)],
        "office": pd.Series(np.take(["north", "south", "west"], TEAMS)).mask(np.arange(130) % 10 == 9),
        "age": RANDOM.normal(40 + 10 * (TEAMS == 0), 5),
        "coin": RANDOM.choice(["heads", "tails"], 130),
    }
)


def network():
    """The last ten nodes have attributes and no link."""
    links = planted(TEAMS[:LINKED], 0.01 + 0.15 * np.eye(3), 0).links
    return mx.Network.from_pandas(links, nodes=range(130)).with_attributes(PEOPLE)


def model(*names):
    return mx.DegreeCorrectedMMSB(3, mx.priors.Covariates(names))


@pytest.fixture(scope="module")
def fitted():
    return mx.fit(network(), model("office", "coin"))


def test_attributes_place_nodes_that_have_no_link(fitted):
    main = fitted.memberships.idxmax(axis=1).to_numpy()
    assert accuracy(fitted.memberships, TEAMS[:129]) > 0.97 and (main[120:129] == main[TEAMS[120:129]]).all()
    assert fitted.memberships.loc[120:128].max(axis=1).min() > 0.7 > fitted.memberships.loc[129].max()


def test_coefficients_find_the_office_and_not_the_coin(fitted, tmp_path):
    table, main = fitted.coefficients, fitted.memberships.idxmax(axis=1)
    for team, office in enumerate(["north", "south", "west"]):
        own = table.loc["office", office, main[team]]
        assert 0.7 < own.lower < own["mean"] < own.upper < 1.3  # a share of 1 is three times the average
    assert (table.loc["coin"].lower < 0).all() and (table.loc["coin"].upper > 0).all()
    fitted.save(tmp_path / "fit")
    loaded = mx.load(tmp_path / "fit")
    assert loaded.coefficients.equals(table) and loaded.attributes.equals(fitted.attributes)
    renumbered = fitted._regrouped(np.array([2, 0, 1]), None).coefficients["mean"].unstack()
    assert renumbered[[2, 0, 1]].to_numpy() == pytest.approx(table["mean"].unstack().to_numpy())


@pytest.mark.parametrize("method", [None, mx.SVI(500)])
def test_a_number_has_a_slope(method):
    posterior = mx.fit(network(), model("age"), method)
    slopes = posterior.coefficients.loc["age", "+1 sd"]
    assert slopes["mean"].idxmax() == posterior.memberships.loc[0].idxmax() and slopes["mean"].max() > 0.5
    assert slopes.lower.max() > 0 if method is None else slopes.lower.isna().all()


def test_attributes_describe_the_groups_and_are_tested_against_them(fitted):
    groups = fitted.describe_groups()
    assert groups.typical[fitted.memberships.loc[0].idxmax()][0].startswith("age high")
    assert "office" not in str(groups.typical.tolist())
    assert groups.leading_names[0] == [f"node {node}" for node in groups.leading_members[0]]
    assert fitted.describe_nodes()["name"][5] == "node 5" and groups.leading_names[0][0] in repr(fitted)
    assert fitted.associations().index.tolist() == ["age"] and fitted.associations().q_value["age"] < 0.01


def test_a_filter_keeps_the_latest_attributes(tmp_path):
    tracker = mx.ParticleFilter(mx.DegreeCorrectedMMSB(3)).update(network())
    tracker.update(
        mx.Network.from_pandas(network().links).with_attributes(pd.DataFrame({"node": [0], "coin": ["edge"]}))
    )
    tracker.add_attributes(pd.DataFrame({"node": [129], "coin": ["lost"]})).save(tmp_path / "filter")
    posterior = mx.load(tmp_path / "filter").posterior
    assert posterior.attributes.coin[[0, 1, 129]].tolist() == ["edge", PEOPLE.coin[1], "lost"]
    assert posterior.associations().q_value["office"] < 0.01 < posterior.associations().q_value["coin"]


def test_a_simulation_follows_its_factors():
    factors = np.vstack([np.ones(3), 0.01 + 50 * np.eye(3)])
    data, truth = model("office").simulate(PEOPLE, factors=factors)
    known = PEOPLE.office.notna().to_numpy()
    assert (truth["memberships"].argmax(axis=1) == TEAMS)[known].all() and data.attributes.age.equals(PEOPLE.age)


def test_what_cannot_be_done_is_refused(fitted):
    for attempt, message in [
        (lambda: fitted.associations(["office"]), "is a covariate"),
        (lambda: fitted.coarsen(2).coefficients, "before coarsen"),
        (lambda: mx.fit(network(), model("floor")), "no node attribute 'floor'. It has: name, office"),
        (lambda: mx.fit(network().with_attributes(PEOPLE.assign(age=1.5)), model("age")), "same for all nodes"),
        (lambda: mx.ParticleFilter(model("age")), "takes no Covariates"),
        (lambda: mx.MMSB(3, mx.priors.Covariates("age")), "DegreeCorrectedMMSB only"),
        (lambda: mx.priors.Covariates(PEOPLE), "takes names"),
    ]:
        with pytest.raises(mx.InputError, match=message):
            attempt()
