"""Homework as a Moodle quiz, as printable sheets, and as an answer key."""

import csv
import io
from typing import Any

import segno

from honest_tuning.classroom.homework import TOLERANCE, Exercise
from honest_tuning.export.rendering import render_template
from honest_tuning.i18n import _, current_language

FILE_NAMES = ("moodle.xml", "sheets.html", "key.csv")


def render_homework_files(variants: list[list[Exercise]]) -> dict[str, bytes]:
    """Return the content of each of `FILE_NAMES`, from the exercises of each variant."""
    contexts = [
        [_describe_exercise(exercise, variant_number) for exercise in exercises]
        for variant_number, exercises in enumerate(variants, 1)
    ]
    contents = _render_quiz(contexts), _render_sheets(contexts), _render_answer_key(variants)
    return {name: content.encode() for name, content in zip(FILE_NAMES, contents, strict=True)}


def _describe_exercise(exercise: Exercise, variant_number: int) -> dict[str, Any]:
    distractor = exercise.distractor
    if distractor is not None and abs(distractor - exercise.answer) <= 2 * TOLERANCE:
        distractor = None  # Its range would overlap that of the correct answer.
    # Without a fixed mask, comparing all eight masks would take most of the time.
    qr_code = segno.make_qr(exercise.link, mask=2)
    return {
        "variant_label": _("Variant {number:n}", number=variant_number),
        "title": exercise.title,
        "question": exercise.text,
        "link": exercise.link,
        "qr_code_svg": qr_code.svg_inline(border=3, omitsize=True),
        "answer": exercise.answer,
        "distractor": distractor,
        "feedback": exercise.feedback,
    }


def _render_quiz(variants: list[list[dict[str, Any]]]) -> str:
    """Return Moodle XML with a category for each exercise, from which a quiz draws one variant."""
    return render_template(
        "homework_quiz.xml",
        categories=list(zip(*variants, strict=True)),
        tolerance=TOLERANCE,
        text={
            "open_link": _("Open the screen"),
            "number_only": _("Type only the number."),
            "correct": _("Right."),
            "distractor": _("That number is on the screen, but it answers another question."),
            "incorrect": _("Look at the screen again."),
        },
    )


def _render_sheets(variants: list[list[dict[str, Any]]]) -> str:
    return render_template(
        "homework_sheets.html",
        variants=variants,
        language=current_language.get(),
        text={
            "title": _("Homework: honest tuning"),
            "name": _("Name"),
            "instructions": _("Open each link, and answer without moving any control."),
            "answer": _("Answer"),
        },
    )


def _render_answer_key(variants: list[list[Exercise]]) -> str:
    writer = csv.writer(buffer := io.StringIO())
    writer.writerow(["variant", "question", "link", "answer", "tolerance"])
    for variant_number, exercises in enumerate(variants, 1):
        for number, exercise in enumerate(exercises, 1):
            writer.writerow([variant_number, number, exercise.link, exercise.answer, TOLERANCE])
    return buffer.getvalue()
