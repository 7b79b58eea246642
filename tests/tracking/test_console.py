from launcher.tracking.console import headline


def test_a_headline_keeps_the_section_only_where_names_would_collide():
    row = {"iteration": 3, "train/loss": 0.5, "train/return": 21.0, "eval/return": 500.0}
    assert headline(row) == "loss 0.5  train/return 21  eval/return 500"
