import io
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from launcher.tracking import figures
from launcher.tracking.charts import Chart, Series, format_number, lay_out, staircase, thinned
from launcher.tracking.report.seeds import mean_curve


def test_points_lie_level_with_the_ticks_of_their_values():
    chart = lay_out("", [Series("", [(0, 0), (10_000, 2), (20_000, 4)])])
    x_of, y_of = ({label: at for at, label in ticks} for ticks in (chart.x_ticks, chart.y_ticks))
    assert chart.lines[0].points[1] == (x_of["10K"], y_of["2"])
    assert y_of["4"] < y_of["0"], "larger values are higher up"


def test_a_logarithmic_axis_spaces_powers_of_ten_evenly():
    chart = lay_out("", [Series("", [(1, 1), (2, 0.1), (3, 0.01)])], may_be_log=True)
    top, middle, bottom = (y for _, y in chart.lines[0].points)
    assert middle == pytest.approx((top + bottom) / 2, abs=0.1)
    assert [label for _, label in chart.y_ticks] == ["0.01", "0.1", "1"]


@given(st.lists(st.floats(-1e299, 1e299), min_size=1, max_size=5), st.booleans(), st.booleans())
def test_any_values_fit_inside_the_chart(values, may_be_log, from_zero):
    series = [Series("", list(enumerate(values)))]
    chart = lay_out("", series, may_be_log=may_be_log, from_zero=from_zero)
    for x, y in chart.lines[0].points:
        assert Chart.left <= x <= Chart.right
        assert Chart.top <= y <= Chart.bottom
    assert 1 <= len(chart.y_ticks) <= 8


def test_thinning_keeps_the_ends_and_a_spike():
    points = [(x, 99 if x == 5000 else math.sin(x)) for x in range(10_001)]
    series = thinned("", points)
    assert len(series.points) < 210
    assert (series.points[0], series.points[-1]) == (points[0], points[-1])
    assert max(high for _, high in series.spread) == 99


def test_a_batch_size_holds_over_the_trajectories_that_it_sampled():
    corners = staircase(0, [(16, 16), (32, 16), (96, 64)])
    assert corners == [(0, 16), (32, 16), (32, 64), (96, 64)]


def test_seeds_logged_at_different_places_are_averaged_at_the_same_ones():
    series = mean_curve("", [[(0, 0), (5, 5), (10, 10)], [(0, 2), (8, 18)]], "#000000")
    assert series.points == [(0, 1), (5, 8.5), (10, 10)]
    assert series.spread == [(0, 2), (5, 12), (10, 10)]


@pytest.mark.parametrize(
    ("value", "text"),
    [(32_000, "32K"), (1.5e6, "1.5M"), (-1e-5, "-1e-5"), (1e20, "1e20"), (3.10906, "3.109")],
)
def test_numbers_are_short(value, text):
    assert format_number(value) == text


def test_a_heatmap_has_the_first_axis_to_the_right_and_the_second_upwards():
    target = [[0, 0], [0, 0], [0, 1]]
    learned = [[0.5, 0], [0, None], [0, 0.5]]
    maps = figures.heatmaps(
        {"distribution": {"kind": "grid", "target": target, "learned": learned}}
    )
    levels = [list(Image.open(io.BytesIO(each.png)).tobytes()) for each in maps]
    assert levels[0] == [0, 0, 255, 0, 0, 0]
    assert levels[1] == [0, 0, 128, 128, 0, 0], "the scale is the target's"
    assert levels[2] == [128, 128, 0, 255, 128, 128]


def test_the_histogram_counts_rewards():
    chart = figures.reward_histogram({"rewards": [1, 1, 1, 1, 4, 4, None]})
    y_of = {label: y for y, label in chart.y_ticks}
    points = chart.lines[0].points
    assert (points[0][1], points[2][1], points[-1][1]) == (y_of["4"], y_of["0"], y_of["2"])
    assert chart.note == "6 samples, mean 2"
