from html import unescape
from xml.etree import ElementTree

from honest_tuning.classroom.homework import Exercise
from honest_tuning.classroom.homework_files import render_homework_files

MARKUP = '<script>alert("a & b")</script>'


def test_exercise_text_is_escaped_in_the_sheets_and_the_quiz():
    files = render_homework_files(
        [[Exercise(MARKUP, MARKUP, "http://localhost/?a=1&b=2", 5.0, MARKUP)]]
    )
    question = ElementTree.fromstring(files["moodle.xml"]).find("question[@type='numerical']")
    assert question.findtext("name/text") == f"{MARKUP} (Variant 1)"
    for html in (
        files["sheets.html"].decode(),
        question.findtext("questiontext/text"),
        question.findtext("generalfeedback/text"),
    ):
        assert "<script" not in html
        assert MARKUP in unescape(html)
