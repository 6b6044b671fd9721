"""Playwright actions on the teacher's page and the student's page."""

import re

from playwright.sync_api import expect

from tests.support.server import wait_for_results


def click_button(page, name):
    page.get_by_role("button", name=name).click()


def open_round(teacher):
    """Create a class, and return its join URL."""
    click_button(teacher, "Open the round")
    expect(teacher).to_have_url(re.compile("teacher="))
    return teacher.locator(".st-key-join-link code").inner_text()


def join_round(student, nickname):
    student.get_by_label("Nickname").fill(nickname)
    student.get_by_role("button", name="Join", exact=True).click()
    expect(student).to_have_url(re.compile("seat="))
    return wait_for_results(student)


def submit_trial(student, **params):
    for name, value in params.items():
        group = student.get_by_test_id("stButtonGroup").filter(has_text=name)
        group.get_by_text(str(value), exact=True).click()
    click_button(student, "Try this setting")
    params_text = ", ".join(f"{name}={value!r}" for name, value in params.items())
    expect(student.get_by_test_id("stRadio").filter(has_text=params_text).first).to_be_visible()
    wait_for_results(student)


def lock_candidate(student):
    button = student.get_by_role("button", name="Lock in for good")
    needs_confirmation = button.get_attribute("aria-haspopup")
    button.click()
    if needs_confirmation:
        click_button(student, "Yes, lock it in")
    expect(student.get_by_text("You are locked in.")).to_be_visible()


def reveal_round(teacher):
    click_button(teacher, "Reveal the test scores")
    click_button(teacher, "Reveal now")


def download_results(teacher):
    with teacher.expect_download() as download_info:
        click_button(teacher, "Download the results")
    return download_info.value.path().read_text(encoding="utf-8-sig")
