"""The answers to polls and homework appear on the pages that they link to."""

import csv
import re
from urllib.parse import parse_qsl, urlsplit
from xml.etree import ElementTree

import pytest

from honest_tuning.classroom.questions import QUESTIONS
from honest_tuning.cli import main
from honest_tuning.dashboard.ui import job_client
from tests.support.pages import AppDriver


def open_link(link) -> AppDriver:
    url = urlsplit(link)
    return AppDriver(url.path.rpartition("/")[2] or "search", **dict(parse_qsl(url.query)))


EXPECTED_TEXT_FORMATTERS = {
    "split": lambda n: f"validation was higher than test {n} times",
    "gap": lambda n: f"The mean gap is {n:+.1f}",
    "coins": lambda n: f"measures {n:.2f}%",
    "seeds": lambda n: f"{n:+.1f} points",
    "nested": lambda n: ["points less", "no lower", "no lower"][n],
    "noise": lambda n: f"CV reports {n:.1f}%",
    "default": lambda n: "the default? " + ["Yes", "There is no clear", "No, it did worse"][n],
    "misses": lambda n: f"usual interval missed {n}.",
    "select": lambda n: f"{n:.1f}%",
    "patients": lambda n: ["too few to tell", "have caught it? No."][n],
}


@pytest.mark.parametrize("question_key", QUESTIONS)
def test_poll_answer_appears_on_the_linked_page(question_key):
    question = QUESTIONS[question_key]
    page_text = open_link(question.link).text
    answer = question.compute_answer(
        [job_client.get_shared_store().get(job) for job in question.make_jobs()]
    )
    assert question.is_valid_answer(answer)
    assert EXPECTED_TEXT_FORMATTERS[question_key](answer) in page_text


def run_homework_command(output_directory, *options):
    url = "https://lab.example.org/a&b/"
    assert main(["homework", "--base-url", url, "--out", str(output_directory), *options]) == 0
    with (output_directory / "key.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


ANSWER_PATTERNS = (
    r"mean gap was (\S+) points",
    r"That leaves (\S+) for selection",
    r"ours reports (\S+)%",
    r"On fresh rows that model gets (\S+)%",
    r"and report (\S+)% \(95",
)


def test_answer_key_matches_the_pages_and_the_moodle_file(tmp_path):
    answer_key = run_homework_command(tmp_path, "--variants", "2")
    quiz = ElementTree.parse(tmp_path / "moodle.xml").getroot()
    assert [element.get("type") for element in quiz] == ["category", "numerical", "numerical"] * 5
    sheets = (tmp_path / "sheets.html").read_text("utf-8")
    for row in answer_key:
        index, link = int(row["question"]) - 1, row["link"].replace("&", "&amp;")
        page_text = open_link(row["link"] + "&tables=5").text.replace("−", "-")
        assert float(re.search(ANSWER_PATTERNS[index], page_text)[1]) == float(row["answer"])
        question = quiz[3 * index + int(row["variant"])]
        assert f'href="{link}"' in question.findtext("questiontext/text")
        assert f'href="{link}"' in sheets
        correct_answer = question.find("answer[@fraction='100']")
        assert (correct_answer.findtext("text"), correct_answer.findtext("tolerance")) == (
            row["answer"],
            "0.1",
        )


def test_homework_is_deterministic_and_independent_of_the_variant_count(tmp_path):
    first_key, second_key = (
        run_homework_command(tmp_path / name, "--variants", "2", "--lang", "zh") for name in "ab"
    )
    for path in (tmp_path / "a").iterdir():
        assert path.read_bytes() == (tmp_path / "b" / path.name).read_bytes()
    assert "赢家" in (tmp_path / "a" / "sheets.html").read_text("utf-8")
    assert run_homework_command(tmp_path, "--variants", "1", "--lang", "zh") == first_key[:5]
    assert len({row["link"] for row in second_key}) == 8


@pytest.mark.parametrize(
    ("variants", "url"),
    [
        ("0", "http://a"),
        ("201", "http://a"),
        ("1", "lab.example.org"),
        ("1", "javascript:x"),
        ("1", "http://a/?b"),
        ("1", "http://["),
    ],
)
def test_invalid_homework_options_print_a_one_line_error(variants, url, tmp_path, capsys):
    assert (
        main(["homework", "--variants", variants, "--base-url", url, "--out", str(tmp_path)]) == 1
    )
    assert len(capsys.readouterr().err.splitlines()) == 1


def test_teacher_page_offers_the_homework_download():
    teacher = AppDriver("teach", variants=1)
    for _attempt in range(300):
        teacher.app.session_state["homework"] = True
        if teacher.app.run().get("download_button"):
            break
    assert teacher.app.get("download_button")[0].proto.label == "Download the homework"
