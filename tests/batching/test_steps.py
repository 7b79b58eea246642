from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from launcher.batching.steps import parse_steps, ramp_up_as_steps, steps_as_text
from launcher.errors import ConfigError
from launcher.units import parse_bytes, parse_count


def pairs(text, seq_length=None):
    return [(stage.start, stage.batch_size) for stage in parse_steps(text, seq_length)]


@pytest.mark.parametrize(
    "written", [1000, "1000", "1_000", "1e3", 1e3, "1K", "1k", "0.001M", " 1 K"]
)
def test_ways_to_write_a_thousand(written):
    assert parse_count(written) == 1000


@pytest.mark.parametrize(
    "written", ["1.5", 0.5, "1.0005K", "K", "", "1G", "1,000", True, "nan", "²"]
)
def test_what_is_no_count(written):
    with pytest.raises(ValueError, match="a whole number"):
        parse_count(written)


@given(st.integers(0, 10**18), st.sampled_from([("k", 3), ("M", 6), ("b", 9), ("T", 12)]))
def test_decimal_suffixes_are_exact(number, unit):
    suffix, digits = unit
    assert parse_count(f"{Decimal(number).scaleb(-digits):f}{suffix}") == number


def test_memory_sizes():
    sizes = [parse_bytes(text) for text in ("2GiB", "2 gb", "1.5G", "512MiB")]
    assert sizes == [2_147_483_648, 2_000_000_000, 1_610_612_736, 536_870_912]
    with pytest.raises(ValueError, match="with its unit"):
        parse_bytes(2)


def test_megatrons_schedule_counts_tokens():
    assert pairs("0:768 250B:1536 500B:3072 750B:6144", seq_length=4096) == [
        (0, 768),
        (61_035_156, 1536),
        (122_070_312, 3072),
        (183_105_468, 6144),
    ]


@given(st.dictionaries(st.integers(1, 10**13), st.integers(1, 10**6), max_size=6), st.data())
def test_any_order_and_any_separators(later, data):
    stages = {0: 8, **later}
    colon, gap = st.sampled_from([":", " : ", ": "]), st.sampled_from([" ", ",", ", ", "\n", " , "])
    shuffled = data.draw(st.permutations(list(stages.items())))
    text = "".join(f"{a}{data.draw(colon)}{b}{data.draw(gap)}" for a, b in shuffled)
    assert pairs(text) == pairs(steps_as_text(dict(shuffled))) == sorted(stages.items())


@given(st.text("0123456789:, .KkeM-_", max_size=20))
def test_any_text_is_a_schedule_or_a_config_error(text):
    try:
        stages = pairs(text)
    except ConfigError as error:
        assert str(error).startswith("schedule.steps: ")
    else:
        assert stages[0][0] == 0
        assert all(size >= 1 for _, size in stages)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1K:32 2K:64", "first stage is '1K:32', but a schedule starts at 0"),
        ("0:16 1K:32 1000:64", "'1K:32' and '1000:64' both start at 1,000"),
        ("0:16 6032", "'6032' is not a pair .*100:32"),
        ("0:16 1K:0", "in '1K:0'.*at least 1"),
        ("0:16 1.5:32", "in '1.5:32'.*whole number"),
        ("0:16 1,000:32", "'1' is not a pair"),
        (" ", "holds no pair"),
    ],
)
def test_errors_quote_the_pair(text, message):
    with pytest.raises(ConfigError, match=message):
        parse_steps(text)


def test_token_thresholds_that_fall_on_one_trajectory_are_refused():
    with pytest.raises(ConfigError, match="'0:16' and '100:32' both start at 0"):
        parse_steps("0:16 100:32", seq_length=4096)


@given(st.integers(1, 20), st.integers(1, 9), st.integers(1, 8), st.integers(1, 200))
def test_a_ramp_up_becomes_the_same_batch_sizes(start, increment, rises, samples):
    final = start + increment * rises
    stages = pairs(ramp_up_as_steps(start, increment, samples, final))
    for consumed in range(samples + 3):
        ramped = min(final, start + increment * (consumed * rises // samples))
        assert [size for begins, size in stages if begins <= consumed][-1] == ramped
