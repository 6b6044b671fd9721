import re
from urllib.parse import parse_qsl

import pytest

from honest_tuning.classroom.questions import QUESTIONS
from streamlit_app import COURSE
from tests.support.pages import ROOT, AppDriver

GUIDE_TEXT = (ROOT / "docs" / "teaching.md").read_text(encoding="utf-8")
GUIDE_LINKS = sorted(set(re.findall(r"`/(\w*)\?([^`]+)`", GUIDE_TEXT)))


@pytest.mark.parametrize(("page", "query"), GUIDE_LINKS)
def test_guide_link_query_params_are_accepted(page, query):
    expected_query = dict(parse_qsl(query + "&tables=5" * (page == "leaks")))
    assert AppDriver(page or "search", **expected_query).query == expected_query


def test_guide_lists_every_vote_question():
    question_names = re.findall(r"Vote: \*(.*)\*", GUIDE_TEXT)
    assert sorted(question_names) == sorted(str(question.name) for question in QUESTIONS.values())


def test_lesson_plan_follows_navigation_order():
    planned_pages = re.findall(r"^\| \d+–\d+ \| `/(\w*)", GUIDE_TEXT, re.MULTILINE)
    round_page, *lesson_pages = dict.fromkeys(page or "search" for page in planned_pages)
    assert round_page == "teach"
    assert (
        lesson_pages == [name for pages in COURSE.values() for name in pages][: len(lesson_pages)]
    )
