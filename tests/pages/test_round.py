import csv
import io

import pytest
from sklearn.datasets import load_wine
from sklearn.model_selection import StratifiedKFold, cross_val_score, train_test_split
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from honest_tuning.classroom.records import HoldoutScores
from honest_tuning.dashboard.ui import job_client
from honest_tuning.dashboard.ui.downloads import encode_csv
from honest_tuning.dashboard.views.classroom import debrief, teach
from honest_tuning.dashboard.views.classroom.store_client import get_store
from tests.support.pages import AppDriver


@pytest.fixture(scope="module", autouse=True)
def scheduler_cleanup():
    yield
    job_client.get_scheduler.clear()


@pytest.fixture
def teacher() -> AppDriver:
    """The teacher's page of a round with the data set and model that fit fastest."""
    return AppDriver("teach", data="wine", model="knn", tries=2).click_button("Open the round")


@pytest.fixture
def join_code(teacher):
    return teacher.metrics["Code"]


def submit_text(driver: AppDriver, text, button_label) -> AppDriver:
    driver.app.text_input[0].set_value(text)
    return driver.click_button(button_label)


def join_round(join_code, nickname) -> AppDriver:
    return submit_text(AppDriver("join", code=join_code), nickname, "Join")


def submit_trial(student: AppDriver, n_neighbors, weights="uniform") -> AppDriver:
    student.get_control("n_neighbors").set_value(n_neighbors)
    student.get_control("weights").set_value(weights)
    return student.click_button("Try this setting")


def test_student_scores_match_scikit_learn(teacher, join_code):
    student = submit_trial(join_round(join_code, "Ada"), 7, "distance").click_button(
        "Yes, lock it in"
    )
    assert "Your test" not in student.metrics
    teacher.click_button("Reveal now")

    seed = get_store().get_results(join_code, 1).scores.seed
    X, target = load_wine(return_X_y=True)
    y = (target == 1).astype(int)
    X, X_test, y, y_test = train_test_split(X, y, test_size=0.3, stratify=y, random_state=seed)
    model = make_pipeline(StandardScaler(), KNeighborsClassifier(7, weights="distance"))
    cv = StratifiedKFold(5, shuffle=True, random_state=seed)
    assert student.run_until_idle().metrics == {
        "Your validation": f"{cross_val_score(model, X, y, cv=cv).mean():.1%}",
        "Your test": f"{model.fit(X, y).score(X_test, y_test):.1%}",
    }
    assert "Only Ada played" in teacher.text


def test_exported_script_prints_the_numbers_of_the_debrief(teacher, join_code, tmp_path):
    for nickname, n_neighbors in (("Ada", 1), ("Ben", 9), ("Cem", 25)):
        submit_trial(submit_trial(join_round(join_code, nickname), n_neighbors), 2)
    teacher.click_button("Reveal now")
    projector = AppDriver("projector", code=join_code)
    projector.assert_script_matches_page(tmp_path, min_count=9)
    assert "kept on the server until the reveal" in projector.expand_section("method").text
    assert set(projector.expand_section("csv").app.dataframe[0].value.nickname) == {
        "Ada",
        "Ben",
        "Cem",
    }


def test_round_with_outdated_candidates_is_playable_and_has_no_script():
    candidate_params = [{"n_neighbors": 3, "p": 1}, {"n_neighbors": 3, "p": 2}]
    stored_scores = HoldoutScores(
        7, 54, candidate_params, validation_scores=[0.9, 0.95], test_scores=[0.88, 0.91]
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(teach, "HoldoutScores", lambda *_args: stored_scores)
        teacher = AppDriver("teach", data="wine", model="knn", tries=1).click_button(
            "Open the round"
        )
    student = join_round(join_code := teacher.metrics["Code"], "Ada")
    student.get_control("n_neighbors").set_value(3)
    student.get_control("p").set_value(2)
    student.click_button("Try this setting")
    teacher.click_button("Reveal now")
    assert student.run_until_idle().metrics == {"Your validation": "95.0%", "Your test": "91.0%"}
    labels = [expander.label for expander in AppDriver("projector", code=join_code).app.expander]
    assert labels == ["How it was computed", "The data as CSV"]


def test_trials_are_counted_across_tabs_and_repeats_are_not_counted(join_code):
    student = join_round(join_code, "Ada")
    assert "Pick a value" in student.click_button("Try this setting").text
    submit_trial(submit_trial(student, 1), 1)
    assert "cost you no try" in student.text
    assert "1 try left" in student.text
    submit_trial(AppDriver("join", **student.query), 3)
    assert len(submit_trial(student, 5).app.radio[0].options) == 2
    assert "You have no tries left" in student.text
    assert student.app.radio[0].label.startswith("No tries left")


def test_selected_trial_persists_across_a_language_change_and_is_locked(join_code):
    student = submit_trial(submit_trial(join_round(join_code, "Ada"), 1), 25)
    record = get_store().get_session(student.query["seat"]).student
    (other_index,) = (
        trial.candidate_index for trial in record.trials if trial != record.selected_trial
    )
    student.set_control("pick", other_index).set_control("lang", "de")
    assert student.get_control("pick").value == other_index
    student.click_button("Endgültig festlegen")
    assert get_store().get_session(student.query["seat"]).student.locked_index == other_index


def test_earlier_round_remains_viewable_after_later_rounds(teacher, join_code):
    student = submit_trial(join_round(join_code, "Ada"), 1)
    first_score = teacher.click_button("Reveal now").metrics["Winner's test"]
    assert teacher.click_button("Start another round").metrics["Winner's test"] == first_score
    assert AppDriver("projector", code=join_code, round=1).metrics["Winner's test"] == first_score
    assert "Winner's test" not in AppDriver("projector", code=join_code, round=2).metrics
    submit_trial(student.run_until_idle(), 25)
    second_score = teacher.click_button("Reveal now").metrics["Winner's test"]
    rows = [
        line for line in teacher.text.splitlines() if "· Italian wines · k" in line and "|" in line
    ]
    assert [row.split(" | ")[3] for row in rows] == [first_score, second_score]
    assert teacher.set_control("round", 1).metrics["Winner's test"] == first_score


def test_seat_parameter_identifies_the_student_and_the_page_warns_of_it(join_code):
    student = join_round(join_code, "Ada")
    assert list(student.query) == ["seat"]
    second_tab = AppDriver("join", **student.query)
    assert "whoever opens it plays as you" in second_tab.text
    assert "is taken" in submit_text(second_tab.click_button("I am not Ada"), "ada", "Join").text
    assert "You are Ben" in submit_text(second_tab, "Ben", "Join").text
    assert "You are Ada" in student.run_until_idle().text


def test_next_round_retains_students_and_uses_a_new_seed(teacher, join_code):
    student = submit_trial(join_round(join_code, "Ada"), 1)
    teacher.click_button("Reveal now")
    late_student = join_round(join_code, "Late")
    assert "revealed before you tried" in late_student.text
    assert "You did not lock in" in student.run_until_idle().text
    teacher.set_control("tries", 4).click_button("Start another round")
    for driver in (student, late_student):
        assert "Round 2 · Italian wines" in driver.run_until_idle().text
        assert "4 tries left" in driver.text
    assert "Nobody tried a setting" in teacher.click_button("Reveal now").text
    assert len({get_store().get_results(join_code, number).scores.seed for number in (1, 2)}) == 2


def test_teacher_can_remove_a_student_close_the_class_and_delete_it(teacher, join_code):
    student = submit_trial(join_round(join_code, "Ben"), 1)

    def expand_student_list():
        teacher.app.session_state["student_list"] = True
        return teacher

    student_id = get_store().get_session(student.query["seat"]).student.id
    expand_student_list().run_until_idle().app.selectbox(key="student_to_remove").set_value(
        student_id
    )
    expand_student_list().run_until_idle()
    expand_student_list().click_button("Remove now")
    assert "you were removed" in student.run_until_idle().text
    assert "Ben" not in AppDriver("projector", code=join_code).text
    expand_student_list().run_until_idle()
    expand_student_list().click_button("Close to new students")
    assert "closed this round" in join_round(join_code, "Ben").text

    query = teacher.query
    assert "Everything is deleted on" in teacher.text
    assert "teacher" not in teacher.click_button("Delete now").query
    assert "was deleted" in AppDriver("teach", **query).text
    assert "No round has the code" in AppDriver("projector", code=join_code).text


def test_projector_omits_the_teacher_key_and_has_no_buttons(teacher, join_code):
    teacher_key = teacher.query["teacher"]
    projector = teacher.switch_page("projector")
    assert projector.query == {"code": join_code}
    assert teacher_key not in projector.text
    assert not projector.app.button


def test_nickname_is_escaped_in_markdown_and_csv(teacher, join_code):
    submit_trial(join_round(join_code, "=![x](y)|**b**"), 1)
    markdown = "\n".join(
        element.value for element in AppDriver("projector", code=join_code).app.markdown
    )
    assert r"\=\!\[x\]\(y\)\|\*\*b\*\*" in markdown
    assert "![x]" not in markdown
    teacher.click_button("Reveal now")
    assert all("![x]" not in element.value for element in teacher.app.markdown)
    frame = debrief.build_results_frame(get_store().get_results(join_code, 1))
    csv_text = encode_csv(frame).decode("utf-8-sig")
    assert next(csv.DictReader(io.StringIO(csv_text)))["nickname"] == "'=![x](y)|**b**"


def test_ten_incorrect_codes_rate_limit_only_that_browser(join_code):
    student = AppDriver("join")
    for attempt in range(10):
        assert "No round has the code" in submit_text(student, f"no{attempt}", "Continue").text
    assert "Too many wrong attempts" in submit_text(student, join_code, "Continue").text
    assert "What shall we call you?" in AppDriver("join", code=join_code.lower()).text


def test_passphrase_variable_restricts_class_creation(monkeypatch):
    monkeypatch.setenv("HONEST_TUNING_PASSPHRASE", "grüner Tee")
    teacher = AppDriver("teach", data="wine", model="knn")
    for passphrase in ("", "gruner Tee"):
        assert "not this server's" in submit_text(teacher, passphrase, "Open the round").text
        assert "teacher" not in teacher.query
    assert "teacher" in submit_text(teacher, "grüner Tee", "Open the round").query


def test_teacher_is_warned_if_the_server_is_not_shared(teacher):
    assert "Phones cannot open this link" in teacher.text
