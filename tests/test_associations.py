"""Attributes against made-up memberships: nothing is found where there is nothing, and what is planted is found."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from scipy import stats

from mmsbjax.posterior.associations import PERMUTED_NODES, associations, typical


def planted(random, nodes, groups=4):
    main = random.integers(groups, size=nodes)
    return main, 0.8 * np.eye(groups)[main] + 0.2 * random.dirichlet(np.ones(groups), nodes)


def noise(random, nodes):
    frame = pd.DataFrame(
        {
            "word": random.choice(list("abcd"), nodes, p=[0.7, 0.2, 0.07, 0.03]),
            "code": random.integers(5, size=nodes),
            "amount": random.lognormal(0, 3, nodes),
        }
    )
    return frame.apply(lambda column: column.convert_dtypes().mask(random.random(nodes) < 0.2))


def two_sides(random, nodes):
    sides = np.arange(nodes) % 2
    shares = planted(random, nodes, 2)[1]
    return sides, np.hstack([shares * (1 - sides[:, None]), shares * sides[:, None]])


def everyone(memberships):
    return np.ones(len(memberships), bool)


@pytest.mark.parametrize("two_mode", [False, True])
def test_false_alarms_are_as_rare_as_promised(two_mode):
    runs, q_values, listed = 100, [], 0
    for seed in range(runs):
        random = np.random.default_rng(seed)
        sides, memberships = two_sides(random, 60) if two_mode else (None, planted(random, 60)[1])
        frame = noise(random, 60)
        if two_mode:  # each differs between the sides, and not within one
            frame = frame.assign(word=frame.word + sides.astype(str), code=frame.code + 9 * sides)
        linked = random.random(60) < 0.9
        q_values.append(associations(frame, memberships, linked, sides).q_value.min())
        listed += any(typical(frame, memberships, linked, sides))
    for level in 0.05, 0.3:
        low, high = stats.binom.interval(0.999, runs, level)
        assert low <= np.sum(np.array(q_values) <= level) <= high
    assert listed <= stats.binom.ppf(0.999, runs, 0.01)


def test_planted_attributes_are_found_among_twenty():
    random = np.random.default_rng(0)
    main, memberships = planted(random, 300)
    frame = pd.DataFrame({f"noise {at}": random.normal(size=300) for at in range(19)})
    frame["office"] = pd.Series(np.array(["Boston", "B", "C", "D"])[main]).mask(random.random(300) < 0.3)
    linked = np.arange(300) >= 20
    table = associations(frame, memberships, linked, None)
    assert table.index.name == "attribute" and table.nodes["office"] == frame.office[linked].count()
    assert table.q_value["office"] <= 0.01 and table.strength["office"] > 0.9
    assert table.drop("office").q_value.min() > 0.05 and table.drop("office").strength.max() < 0.1
    assert typical(frame, memberships, linked, None)[0] == ["office = Boston (100%)"]
    assert_frame_equal(table, associations(frame, memberships, linked, None))


def test_codes_and_numbers_are_found_under_either_reading():
    random = np.random.default_rng(1)
    main, memberships = planted(random, 400)
    department = random.permutation(40)[10 * main + random.integers(10, size=400)]
    frame = pd.DataFrame({"department": department, "age": random.normal(40 + 6 * (main == 2), 8).round()})
    tables = [
        associations(frame.astype(kind), memberships, everyone(memberships), None) for kind in (float, "category")
    ]
    assert_frame_equal(*tables)
    assert tables[0].q_value.max() <= 0.01 and tables[0].strength["department"] > 0.9
    age = f"age high (median {frame.age[main == 2].median():g})"
    assert typical(frame[["age"]], memberships, everyone(memberships), None)[2] == [age]


def test_strength_is_cramers_v_squared_for_unmixed_groups():
    random = np.random.default_rng(2)
    main = np.arange(4 * PERMUTED_NODES) % 4
    echo = np.where(random.random(len(main)) < 0.5, main, random.integers(4, size=len(main)))
    frame = pd.DataFrame({"echo": echo, "many": random.integers(500, size=len(main))}).astype(str)
    table = associations(frame, np.eye(4)[main], np.ones(len(main), bool), None)
    cramer = stats.contingency.association(pd.crosstab(main, echo).to_numpy())
    assert table.strength.tolist() == pytest.approx([cramer**2, 0], abs=0.005)
    assert table.q_value["echo"] <= 0.01


def test_columns_that_can_say_nothing():
    sides, memberships = two_sides(np.random.default_rng(3), 50)
    distinct = [f"n{at}" for at in range(50)]
    frame = pd.DataFrame(
        {"Name": distinct, "email": distinct, "same": 3.5, "blank": None, "kind": sides, "far": np.inf}
    )
    table = associations(frame, memberships, everyone(memberships), sides)
    assert table.nodes.to_dict() == {"email": 50, "same": 50, "blank": 0, "kind": 50, "far": 0}
    assert table[["strength", "q_value"]].isna().all(axis=None)
    assert typical(frame, memberships, everyone(memberships), sides) == [[]] * 4
    varied = noise(np.random.default_rng(3), 50)
    for shares, linked in (np.ones((50, 1)), np.ones(50, bool)), (memberships, np.zeros(50, bool)):
        assert associations(varied, shares, linked, None).q_value.isna().all()
        assert not any(typical(varied, shares, linked, None))
    assert associations(frame[[]], memberships, everyone(memberships), sides).shape == (0, 3)


def test_an_attribute_of_one_side_marks_only_its_groups():
    sides, memberships = two_sides(np.random.default_rng(4), 100)
    main = memberships.argmax(axis=1)
    frame = pd.DataFrame({"released": pd.Series(pd.to_datetime(np.where(main == 2, "1950-01-01", "2020-01-01")))})
    frame = frame.where(pd.Series(sides == 1), axis=0)
    table = associations(frame, memberships, everyone(memberships), sides)
    assert table.q_value.item() <= 0.01 and table.nodes.item() == 50
    marks = [["released low (median 1950-01-01)"], ["released high (median 2020-01-01)"]]
    assert typical(frame, memberships, everyone(memberships), sides) == [[], [], *marks]
