"""The installed command, run outside the checkout. CI sets its path for each install method."""

import os
import sys
from pathlib import Path

from playwright.sync_api import expect

from tests.support.server import Server

CLI_PATH = os.environ.get("HONEST_TUNING_COMMAND", Path(sys.executable).with_name("honest-tuning"))


def test_serve_includes_pages_theme_and_translations(open_page, tmp_path):
    with Server(tmp_path / "home", [CLI_PATH, "serve", "--port"], cwd=tmp_path) as server:
        page = open_page(f"{server.url}/seeds?lang=de")
        expect(page.get_by_test_id("stMetricValue").first).to_have_text("97,1 %")
        expect(page.get_by_role("heading", level=1)).to_have_text("Was ist der beste Seed wert?")
        expect(page.get_by_test_id("stApp")).to_have_css("color", "rgb(34, 33, 43)")
        page.close()
