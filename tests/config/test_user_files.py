"""A user's YAML gives what they meant, however it was saved, or an error that names the cause."""

import codecs
from pathlib import Path

import pytest

from launcher.errors import ConfigError
from support.tasks import config_of

CLEAN = """\
# @package _global_
defaults:
  - override /algorithm: db
env:
  height: 10
schedule:
  steps: "0:16 100:32"
  n_trajectories: 2000
"""
STEPS = '"0:16 100:32"'
SAME = {
    "clean": CLEAN,
    "byte-order mark": codecs.BOM_UTF8 + CLEAN.encode(),
    "utf-16": CLEAN.encode("utf-16"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "comment first": "# My experiment\n\n" + CLEAN,
    "document marker": "---\n" + CLEAN + "---\n",
    "no header": CLEAN.partition("\n")[2],
    "latin-1 comment": ("# café\n" + CLEAN).encode("latin-1"),
    "no-break spaces": CLEAN.replace("\n  ", "\n\xa0\xa0"),
    "no-break space after a key": CLEAN.replace(": ", ":\xa0"),
    "trailing tabs": CLEAN.replace("10\n", "10\t# tall\t\n"),
    "leading zero": CLEAN.replace("height: 10", "height: 010"),
    "quoted number": CLEAN.replace("height: 10", "height: '10'"),
    "exponent": CLEAN.replace("2000", "2e3"),
    "suffix": CLEAN.replace("2000", "2k"),
    "dotted key": CLEAN.replace("env:\n  height", "env.height"),
    "empty section": CLEAN + "policy:\n  # hidden_dim: 3\n",
    "bare steps": CLEAN.replace(STEPS, "0:16 100:32"),
    "steps in a list": CLEAN.replace(STEPS, "[0:16, 100:32]"),
    "steps in a mapping": CLEAN.replace(STEPS, "{0: 16, 100: 32}"),
    "steps in a block": CLEAN.replace(STEPS, "\n    - 0: 16\n    - 100:32"),
}
REFUSED = {
    "tab": (CLEAN.replace("  height", "\theight"), r"mine.yaml, line 5: .*tab"),
    "key twice": (CLEAN + "env:\n  ndim: 3\n", r"line 9: the key env stands twice"),
    "threshold twice": (CLEAN.replace(STEPS, "{0: 16, 0: 32}"), r"the key 0 stands twice"),
    "no space": (CLEAN.replace("height: 10", "height:10"), r"env.*space after each colon"),
    "two documents": (CLEAN + "---\nseed: 1\n", r"several documents"),
    "latin-1 value": ((CLEAN + "wandb:\n  name: café\n").encode("latin-1"), r"line 10: .*UTF-8"),
    "open quote": (CLEAN.replace('32"', "32"), r"mine.yaml, line \d"),
    "misspelt key": (CLEAN.replace("height", "hieght"), r"Did you mean env.height"),
    "option as a value": (CLEAN + "policy: tabular\n", r"override /policy"),
    "thousands": (CLEAN.replace("2000", "2,000"), r"n_trajectories: '2,000' is not valid"),
    "number for a pair": (CLEAN.replace(STEPS, "[0:16, 6032]"), r"'6032' is not a pair"),
    "python object": (CLEAN + "seed: !!python/object/apply:os.getpid []\n", r"line 9"),
    "empty": ("", r"the experiment is empty"),
    "markdown": (f"```yaml\n{CLEAN}```\n", r"line 1: .*Markdown fence"),
    "a list": ("- seed\n", r"`key: value` lines"),
    "binary": (b"\x00\x01\x02", r"not YAML text"),
}


def save(content, name="experiment/mine.yaml"):
    path = Path("mine", name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())


def load(*overrides):
    return config_of(*overrides, config_dir="mine")


@pytest.mark.parametrize("variant", SAME)
def test_the_same_experiment(variant):
    save(SAME[variant])
    config = load("+experiment=mine")
    stages = [(stage.start, stage.batch_size) for stage in config.schedule.batch_plan(1).stages]
    assert (config.algorithm.name, config.env.height) == ("db", 10)
    assert (stages, config.schedule.n_trajectories) == ([(0, 16), (100, 32)], 2000)


@pytest.mark.parametrize("variant", REFUSED)
def test_a_message_that_names_the_cause(variant):
    content, message = REFUSED[variant]
    save(content)
    with pytest.raises(ConfigError, match=message):
        load("+experiment=mine").schedule.batch_plan(1)


def test_yml_is_found():
    save("seed: 4\n", "experiment/mine.yml")
    assert load("+experiment=mine").seed == 4


def test_a_users_file_wins_over_a_built_in_but_not_over_the_root():
    save("seed: 4\n", "experiment/hypergrid.yaml")
    save("something: else\n", "config.yaml")
    assert load("+experiment=hypergrid").seed == 4


def test_words_that_yaml_takes_for_booleans_stay_text_where_text_is_wanted():
    save("wandb:\n  project: no\n  name: 2026-01-02\n  checkpoints: yes\n")
    wandb = load("+experiment=mine").wandb
    assert (wandb.project, wandb.name, wandb.checkpoints) == ("no", "2026-01-02", True)


def test_a_group_file_needs_only_what_it_changes():
    save("name: hypergrid\nndim: 3\n", "env/cube.yaml")
    save("defaults:\n  - cube\nR0: 0.5\n", "env/bright.yaml")
    env = load("env=bright", "env.height=5").env
    assert (env.ndim, env.height, env.R0, env.R1) == (3, 5, 0.5, 0.5)


def test_steps_on_the_command_line_replace_those_in_a_file():
    save(SAME["steps in a mapping"])
    for override in ("schedule.steps={0:8,50:4}", "schedule.steps=0:8, 50:4"):
        stages = load("+experiment=mine", override).schedule.batch_plan(1).stages
        assert [(stage.start, stage.batch_size) for stage in stages] == [(0, 8), (50, 4)]


def test_a_profile_on_the_command_line_beats_the_experiment():
    schedule = config_of("+experiment=sequence", "schedule=debug").schedule
    assert (schedule.n_trajectories, schedule.batch_size) == (80, 16)
    assert config_of("+experiment=sequence", "schedule=growing").schedule.n_trajectories == 128_000


def test_an_overlay_sets_a_micro_batch_for_each_profile():
    overlay = "h100: {micro_batch_size: 2}\n  mi300x: {micro_batch_size: 1}"
    save(f"defaults:\n  - sequence\nper_hardware:\n  {overlay}\n")

    def size(*overrides):
        config = load("+experiment=mine", *overrides)
        assert (config.env.name, config.hardware.precision) == ("sequence", "fp32")
        return config.hardware.micro_batch_size

    assert [size(f"hardware={name}") for name in ("h100", "mi300x", "a100")] == [2, 1, None]
    assert size("hardware=h100", "hardware.micro_batch_size=7") == 7
    save("per_hardware:\n  h10: {micro_batch_size: 2}\n")
    with pytest.raises(ConfigError, match="Did you mean h100"):
        load("+experiment=mine")
