import csv
import io
import json
import re
import shutil
import sqlite3
import struct
from contextlib import closing

from playwright.sync_api import expect

from tests.classroom import browser_actions
from tests.support.server import NO_WARM_UP_COMMAND, Server, wait_for_results

MARKUP_NICKNAME = "=![x](//a.test/x)<b>"


class TrafficRecorder:
    """Records one browser's WebSocket messages. Any other response is static or named in them."""

    def __init__(self):
        self.received = bytearray()

    def attach_to(self, page):
        page.on("websocket", lambda socket: socket.on("framereceived", self.received.extend))

    def contains_score(self, score):
        """Search for `score` as a percentage, as decimal text, and as a float64 in chart data."""
        texts = [f"{score:.1%}", f"{100 * score:.1f}\\%", repr(score)[:7]]
        packed = [struct.pack("<d", value) for value in (score, 100 * score, round(score, 3))]
        return any(pattern in self.received for pattern in [*map(str.encode, texts), *packed])

    def find_percentages(self):
        return {match.decode() for match in re.findall(rb"(\d\d\.\d)\\?%", self.received)}


def read_holdout_scores(home_directory):
    with closing(sqlite3.connect(home_directory / "rounds.sqlite3")) as database:
        seed, *json_columns = database.execute(
            "SELECT seed, settings, validation, test FROM rounds"
        ).fetchone()
    candidate_params, validation_scores, test_scores = map(json.loads, json_columns)
    keys = [tuple(params.values()) for params in candidate_params]
    return (
        seed,
        dict(zip(keys, validation_scores, strict=True)),
        dict(zip(keys, test_scores, strict=True)),
    )


def test_round_survives_reload_and_sigkill_without_leaking_scores(open_page, tmp_path):
    home_directory = tmp_path / "home"
    trials = {"Ada": [(3, 8), (6, 2)], "Ben": [(1, 48), (12, 1)], MARKUP_NICKNAME: [(4, 16)]}
    traffic = {name: TrafficRecorder() for name in ["teacher", "projector", *trials]}

    def submit_planned_trial(name, trial_index):
        max_depth, min_samples_leaf = trials[name][trial_index]
        browser_actions.submit_trial(
            students[name], max_depth=max_depth, min_samples_leaf=min_samples_leaf
        )

    with Server(home_directory, NO_WARM_UP_COMMAND, isolate_cache=True) as server:
        teacher = open_page(f"{server.url}/teach?tries=2", prepare=traffic["teacher"].attach_to)
        join_url = browser_actions.open_round(teacher)
        projector = open_page(
            teacher.get_by_role("link", name="Open the projector view").get_attribute("href"),
            prepare=traffic["projector"].attach_to,
        )
        students = {
            name: browser_actions.join_round(
                open_page(join_url, width=390, prepare=traffic[name].attach_to), name
            )
            for name in trials
        }
        for name in trials:
            submit_planned_trial(name, 0)
        expect(projector.locator(".st-key-leaderboard")).to_contain_text(MARKUP_NICKNAME)

        students["Ada"].reload()
        expect(students["Ada"].get_by_text("1 try left.")).to_be_visible()
        submit_planned_trial("Ada", 1)

        with server.kill_and_restart() as workers:
            assert workers
            shutil.rmtree(home_directory / "cache")
            for page in students.values():
                expect(page.get_by_role("button", name="I am not")).to_be_disabled()

        # Every page reconnects without a reload.
        expect(students["Ada"].get_by_role("button", name="I am not")).to_be_enabled()
        browser_actions.lock_candidate(students["Ada"])
        submit_planned_trial("Ben", 1)
        browser_actions.lock_candidate(students["Ben"])
        for page in (teacher, projector):
            expect(page.locator(".st-key-student-counts [data-testid=stMetricValue]")).to_have_text(
                ["3", "5", "2"]
            )

        seed, validation_scores, test_scores = read_holdout_scores(home_directory)
        all_trials = [params for student_trials in trials.values() for params in student_trials]
        for name, recorder in traffic.items():
            visible_trials = {"teacher": [], "projector": all_trials, **trials}[name]
            expected = {f"{100 * validation_scores[params]:.1f}" for params in visible_trials}
            assert recorder.find_percentages() <= expected
            assert name not in trials or recorder.find_percentages() == expected
            for secret in {*test_scores.values(), *validation_scores.values()}:
                assert f"{100 * secret:.1f}" in expected or not recorder.contains_score(secret)
            assert str(seed).encode() not in recorder.received
            assert b"/media/" not in recorder.received  # The URL prefix of downloadable files.
        expect(teacher.get_by_role("button", name="Download the results")).to_have_count(0)

        browser_actions.reveal_round(teacher)
        selected_params = {
            name: max(student_trials, key=lambda params: round(validation_scores[params], 10))
            for name, student_trials in trials.items()
        }
        for name, params in selected_params.items():
            expect(students[name].get_by_test_id("stMetricValue")).to_have_text(
                [f"{validation_scores[params]:.1%}", f"{test_scores[params]:.1%}"]
            )
            # A positive control: `contains_score` does find a score that was sent.
            assert traffic[name].contains_score(test_scores[params])
        expect(projector.locator(".st-key-slope svg.marks")).to_contain_text("#1")
        rows = csv.DictReader(io.StringIO(browser_actions.download_results(teacher)))
        assert {row["nickname"]: (float(row["test"]), row["split_seed"]) for row in rows} == {
            name.replace("=", "'="): (test_scores[params], str(seed))
            for name, params in selected_params.items()
        }

        browser_actions.click_button(teacher, "Start another round")
        for page in (*students.values(), projector):
            expect(page.get_by_text("Round 2 ·")).to_be_visible()
        teacher_key = re.search("teacher=([0-9a-f]+)", teacher.url)[1].encode()
        recipients = [name for name in traffic if teacher_key in traffic[name].received]
        assert recipients == ["teacher"]
        for page in (teacher, projector, *students.values()):
            expect(page.get_by_test_id("stException")).to_have_count(0)
            page.close()


def test_two_stage_poll_survives_sigkill_without_leaking_the_answer(server, open_page):
    traffic = TrafficRecorder()

    def cast_vote(student, answer):
        student.get_by_label("Your guess").fill(answer)
        student.get_by_role("button", name="Vote", exact=True).dblclick()
        expect(student.get_by_text(f"you said {answer}.")).to_be_visible()

    teacher = open_page(f"{server.url}/teach")
    join_url = browser_actions.open_round(teacher)
    teacher.goto(f"{teacher.url}&question=coins")
    projector = open_page(join_url.replace("/join", "/projector"))
    ada, ben = (
        browser_actions.join_round(open_page(join_url, width=390, prepare=traffic.attach_to), name)
        for name in ("Ada", "Ben")
    )
    browser_actions.click_button(teacher, "Start the vote")
    cast_vote(ada, "55")
    cast_vote(ben, "70")
    expect(projector.get_by_text("2 of 2 have voted")).to_be_visible()
    expect(projector.locator("svg.marks")).to_have_count(0)

    close_button = teacher.get_by_role("button", name="Close the vote")
    with server.kill_and_restart():
        expect(close_button).to_be_disabled()
    close_button.dblclick(delay=150)  # "Vote again" replaces this button.
    expect(projector.locator("svg.marks")).to_contain_text("First vote")
    expect(ada.get_by_text("convince them")).to_be_visible()
    browser_actions.click_button(teacher, "Vote again")
    cast_vote(ada, "60")
    assert not re.search(rb"62\\?\.[45]", traffic.received)

    browser_actions.click_button(teacher, "Close and show the answer")
    for page in (projector, ada, ben):
        expect(page.get_by_text("The answer: 62.5.")).to_be_visible()
    assert re.search(rb"62\\?\.5", traffic.received)
    expect(projector.locator("svg.marks")).to_contain_text("Second vote")
    expect(projector.get_by_test_id("stMain")).not_to_contain_text("Ada")
    with teacher.expect_download() as download_info:
        browser_actions.click_button(teacher, "Download the votes")
    rows = csv.DictReader(download_info.value.path().read_text("utf-8-sig").splitlines())
    assert [(row["first"], row["second"]) for row in rows] == [("55.0", "60.0"), ("70.0", "")]


def test_removal_updates_results_and_projector_charts_use_large_fonts(server, open_page):
    teacher = open_page(f"{server.url}/teach")
    join_url = browser_actions.open_round(teacher)
    ada, ben = (
        browser_actions.join_round(open_page(join_url, width=390), name) for name in ("Ada", "Ben")
    )
    for student, max_depth in ((ada, 1), (ben, 4)):
        browser_actions.submit_trial(student, max_depth=max_depth, min_samples_leaf=4)
    ada.get_by_role("button", name="Lock in for good").dblclick(delay=100)
    expect(ada.get_by_text("You would give up 4 tries.")).to_be_visible()
    browser_actions.reveal_round(teacher)
    expect(ada.get_by_text("You did not lock in")).to_be_visible()

    projector = open_page(join_url.replace("/join", "/projector"), width=1920, height=1080)
    charts = projector.locator("svg.marks")
    expect(charts).to_have_count(4)
    for index in (0, 1):
        expect(charts.nth(index)).to_be_in_viewport(ratio=1)
    font_size_script = "texts => texts.map(text => parseFloat(getComputedStyle(text).fontSize))"
    assert min(charts.locator("text").evaluate_all(font_size_script)) >= 22

    teacher.goto(f"{server.url}/teach")
    browser_actions.click_button(teacher, f"Continue with class {join_url[-6:]}")
    teacher.get_by_text("Students", exact=True).first.click()
    teacher.get_by_role("combobox", name="Remove a student").click()
    teacher.get_by_role("option", name="Ben").click()
    teacher.get_by_role("button", name="Remove", exact=True).click()
    browser_actions.click_button(teacher, "Remove now")
    expect(ada.get_by_text("place 1 of 1")).to_have_count(2)
    expect(open_page(f"{server.url}/teach").get_by_text("Continue with")).to_have_count(0)


def test_reopening_the_join_url_offers_the_existing_session(server, open_page):
    join_url = browser_actions.open_round(open_page(f"{server.url}/teach"))
    student = browser_actions.join_round(open_page(join_url, width=390), "Ada")
    browser_actions.submit_trial(student, max_depth=2, min_samples_leaf=4)
    student.goto(join_url)
    browser_actions.click_button(student, "Continue as Ada")
    expect(student.get_by_text("4 tries left.")).to_be_visible()
    expect(open_page(join_url).get_by_role("button", name="Continue as")).to_have_count(0)


def test_reload_does_not_reset_the_rate_limit(server, open_page):
    join_url = browser_actions.open_round(open_page(f"{server.url}/teach"))
    student = open_page(f"{server.url}/join")
    for attempt in range(10):
        student.get_by_label("Code").fill(f"typo{attempt}")
        browser_actions.click_button(student, "Continue")
        expect(student.get_by_text(f"No round has the code TYPO{attempt}")).to_be_visible()
        wait_for_results(student)
    student.goto(join_url)
    expect(student.get_by_text("Too many wrong attempts")).to_be_visible()
    expect(open_page(join_url).get_by_label("Nickname")).to_be_visible()


def test_removed_student_is_notified_and_absent_from_the_projector(server, open_page):
    teacher = open_page(f"{server.url}/teach", height=1400)
    join_url = browser_actions.open_round(teacher)
    ben = browser_actions.join_round(open_page(join_url), "Ben")
    teacher.get_by_text("Students", exact=True).click()
    teacher.get_by_role("combobox", name="Remove a student").click()

    # The dropdown must stay open when a new student causes the teacher's page to rerun.
    ada = browser_actions.join_round(open_page(join_url), "Ada")
    expect(teacher.get_by_role("option", name="Ada")).to_be_visible()
    teacher.get_by_role("option", name="Ben").click()
    teacher.get_by_role("button", name="Remove", exact=True).click()
    browser_actions.click_button(teacher, "Remove now")
    expect(ben.get_by_text("you were removed")).to_be_visible()
    ada.goto(join_url.replace("/join", "/projector"))
    expect(ada.locator(".st-key-recent-joins")).to_have_text("Latest to join: Ada")


def test_expander_does_not_scroll_during_its_opening_animation(server, open_page):
    """A scroll event would close an open dropdown inside the expander."""
    teacher = open_page(f"{server.url}/teach")
    browser_actions.open_round(teacher)
    expander = wait_for_results(teacher).locator("details").filter(has_text="Students")
    scroll_offsets = expander.evaluate(
        """async (expander) => {
            const offsets = [];
            expander.querySelector("summary").click();
            while (!expander.querySelector("input") || expander.style.overflow) {
                await new Promise(requestAnimationFrame);
                expander.scrollTop = 50;
                offsets.push(expander.scrollTop);
            }
            return offsets;
        }"""
    )
    assert set(scroll_offsets) == {0}
