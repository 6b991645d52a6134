"""The forecast of a stream's volume, alone and in a filter."""

import numpy as np
import pandas as pd
import pytest

import mmsbjax as mx
from mmsbjax.prediction.volume import Volume

MONDAY = pd.Timestamp("2024-01-01")


def forecasts(starts, rates, seed=0):
    """For each interval, the forecast made before it and the factor that was put down to cycles."""
    volume, found = Volume(), []
    for start, links in zip(starts, np.random.default_rng(seed).poisson(rates), strict=True):
        found.append((volume.expected(), volume.cycle()))
        volume = volume.after(start, links)
    return np.transpose(found)


@pytest.mark.parametrize("step", ["1h", "6h", "1D"])
def test_daily_and_weekly_cycles_are_learned_from_intervals_that_are_often_empty(step):
    starts = pd.date_range(MONDAY, MONDAY + pd.Timedelta(weeks=9), freq=step, inclusive="left")
    is_night, is_weekend = (starts.hour < 6) & (step != "1D"), starts.day_of_week >= 5
    rates = 40 * np.where(is_night, 0.05, 1) * np.where(is_weekend, 0.1, 1)
    found, late = forecasts(starts, rates)[0], starts >= MONDAY + pd.Timedelta(weeks=5)
    for rate in np.unique(rates):
        assert 0.8 < found[late & (rates == rate)].mean() / rate < (1.2 if rate == 40 else 2.5)


@pytest.mark.parametrize("seed", [0, 1])
def test_no_cycle_is_found_where_there_is_none(seed):
    found, cycles = forecasts(pd.date_range(MONDAY, periods=100), np.full(100, 200), seed)
    assert np.abs(cycles - 1).max() < 0.15 and np.abs(found[30:] / 200 - 1).mean() < 0.04
    for starts in pd.date_range(MONDAY, periods=30, freq="MS"), range(30):
        assert forecasts(starts, np.arange(30) % 7 * 50 + 10, seed)[1] == pytest.approx(1)


def test_growth_is_followed_and_one_empty_interval_does_not_forecast_another():
    rates = 100 * 1.3 ** np.arange(20)
    assert (forecasts(range(20), rates)[0][5:] > 0.7 * rates[5:]).all()
    assert forecasts(range(12), [300] * 10 + [0, 300])[0][-1] > 150


def test_a_weekend_is_forecast_and_is_neither_a_shift_nor_a_surprise(tmp_path):
    random, team = np.random.default_rng(0), np.arange(60) % 3
    chance = np.where(team[:, None] == team, 0.3, 0.01) * (random.random((60, 60)) < 0.5) * (1 - np.eye(60))
    days = pd.date_range(MONDAY, periods=42)
    links = [np.argwhere(random.random((60, 60)) < chance * (0.06 if day.weekday() >= 5 else 1)) for day in days]
    rows = pd.DataFrame(np.concatenate(links), columns=["source", "target"])
    network = mx.Network.from_pandas(rows.assign(time=days.repeat(list(map(len, links)))), time="time")
    tracker, pairs, table = mx.ParticleFilter(mx.DegreeCorrectedMMSB(3)), np.argwhere(1 - np.eye(60)), []
    for day in network.snapshots("day"):
        if day.start < days[21]:
            tracker.update(day)
            continue
        tracker.save(tmp_path)
        total = mx.load(tmp_path).posterior.predict(pairs).sum()
        assert total == tracker.posterior.predict(pairs).sum()
        surprise = np.log(tracker.update(day).surprises(1000).probability).mean()
        table.append((day.start.weekday(), total, len(day.pairs), surprise, tracker.history["shift"].iloc[-1]))
    by_day = pd.DataFrame(table, columns=["day", "forecast", "links", "surprise", "shift"]).groupby("day").mean()
    ratios = by_day.forecast / by_day.links
    assert ratios[:5].between(0.8, 1.25).all() and ratios[5:].between(0.5, 2.5).all()
    assert by_day["shift"].abs().max() < 0.2 and np.ptp(by_day.surprise) < 1
