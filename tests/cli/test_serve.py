import pytest

from honest_tuning.cli import main
from honest_tuning.dashboard.server import internals


@pytest.fixture
def streamlit_options(monkeypatch):
    """The options that `serve` passes to Streamlit's command, which is not run."""
    options = {}

    def record_options(arguments, **_kwargs):
        options.update(zip(arguments[::2], arguments[1::2], strict=True))

    monkeypatch.setattr(internals, "streamlit_main", record_options)
    monkeypatch.setattr(internals, "get_internal_ip", lambda: "192.0.2.7")
    return options


def test_the_default_command_serves_the_app_on_loopback(streamlit_options):
    assert main([]) == 0
    assert streamlit_options["run"].endswith("streamlit_app.py")
    assert streamlit_options["--server.address"] == "127.0.0.1"


def test_share_binds_all_interfaces_and_sets_the_browser_address(streamlit_options):
    main(["serve", "--share", "--port", "9000"])
    assert streamlit_options["--server.address"] == "0.0.0.0"
    assert streamlit_options["--browser.serverAddress"] == "192.0.2.7"
    assert streamlit_options["--server.port"] == "9000"


def test_an_invalid_port_is_reported_with_the_option_and_value(streamlit_options, capsys):
    assert main(["serve", "--port", "70000"]) == 1
    assert capsys.readouterr().err == "honest-tuning: --port must be in [1, 65535]; got 70000.\n"
    assert not streamlit_options
