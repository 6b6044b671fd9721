"""Start the dashboard."""

import argparse
import os
from pathlib import Path

from honest_tuning.errors import Argument, InputError
lazy from honest_tuning.dashboard.server import internals


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--port", type=int, help="default: the first free port from 8501")
    parser.add_argument(
        "--share", action="store_true", help="let other devices on your network open the lab"
    )


def run(arguments: argparse.Namespace) -> None:
    options = ["--server.address", "127.0.0.1"]
    if arguments.share:
        # An explicit address also stops Streamlit from querying an external service for it.
        options = ["--server.address", "0.0.0.0", "--browser.serverAddress", _get_network_address()]
    if arguments.port is not None:
        if not 0 < arguments.port < 2**16:
            raise InputError(
                "{argument} must be in [1, 65535]; got {value}.",
                argument=Argument("port"),
                value=arguments.port,
            )
        options += ["--server.port", str(arguments.port)]

    internals.run_streamlit_command(["run", str(_find_app_script()), *options])


def _find_app_script() -> Path:
    package_directory = Path(__file__).parents[1]
    wheel_path = package_directory / "app" / "streamlit_app.py"
    return wheel_path if wheel_path.exists() else package_directory.parents[1] / "streamlit_app.py"


def _get_network_address() -> str:
    configured_address = os.environ.get("STREAMLIT_BROWSER_SERVER_ADDRESS")
    return configured_address or internals.get_local_ip_address() or "localhost"
