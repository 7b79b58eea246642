import pytest

from support.wandb_stand_in import WandbStandIn


@pytest.fixture(autouse=True)
def no_wandb_account(monkeypatch, tmp_path_factory):
    """Hide the developer's own key and settings, so that no test can reach the hosted service."""
    monkeypatch.delenv("WANDB_MODE")
    # The same for every test, which lets them share a worker as the jobs of a sweep do.
    nowhere = tmp_path_factory.getbasetemp() / "no-account"
    monkeypatch.setenv("NETRC", str(nowhere / "netrc"))
    monkeypatch.setenv("WANDB_CONFIG_DIR", str(nowhere))


@pytest.fixture
def server(monkeypatch, no_wandb_account):
    with WandbStandIn() as stand_in:
        for name, value in stand_in.environment.items():
            monkeypatch.setenv(name, value)
        yield stand_in
