"""The text and code of the leaks page: a description and a script for each leak, and a quiz."""

from functools import cache
from typing import NamedTuple

from honest_tuning.dashboard.views.components import SelfCheckQuestion
from honest_tuning.experiments.leaks import LEAKS, N_FRESH_SAMPLES
from honest_tuning.export.rendering import render_macro, render_script
from honest_tuning.i18n import Message


@cache
def _render_snippet(macro_name: str, key: str) -> str:
    return render_macro("scripts/leak_snippets.py", macro_name, key)


class LeakDescription(NamedTuple):
    key: str
    """The key of the leak in `LEAKS`."""
    name: Message
    toggle_label: Message
    data_description: Message
    cause: Message

    @property
    def leaky_code(self) -> str:
        return _render_snippet("score_with_leak", self.key)

    @property
    def leak_free_code(self) -> str:
        return _render_snippet("score_without_leak", self.key)


def generate_leak_script(key: str, n_datasets: int) -> str:
    return render_script(
        "leak",
        leak=key,
        n_samples=LEAKS[key].n_samples,
        n_datasets=n_datasets,
        n_fresh_samples=N_FRESH_SAMPLES,
    )


_DESCRIPTIONS = (
    LeakDescription(
        "scale",
        Message("Scaling"),
        Message("Scale first"),
        Message("100 rows and 10 columns of noise."),
        Message(
            "The scaler has seen the scored rows, but it learns only a mean and a spread for each "
            "column, and nothing about the classes."
        ),
    ),
    LeakDescription(
        "encode",
        Message("Target encoding"),
        Message("Target-encode first"),
        Message("200 rows and one column of 100 random categories, such as postcodes."),
        Message(
            "Each category is replaced by the share of positives in it, and that share includes "
            "the class of the very row that is later scored."
        ),
    ),
    LeakDescription(
        "select",
        Message("Selecting columns"),
        Message("Select columns first"),
        Message("100 rows and 2,000 columns of noise, of which the best 20 are kept."),
        Message(
            "Among so many columns, some match the classes by chance. They were picked for "
            "matching the scored rows too."
        ),
    ),
    LeakDescription(
        "oversample",
        Message("Oversampling"),
        Message("Oversample first"),
        Message("200 rows of noise. One in ten is positive, and is copied to even that out."),
        Message(
            "A scored row has exact duplicates among the training rows, which the model recalls."
        ),
    ),
    LeakDescription(
        "days",
        Message("Days"),
        Message("Shuffle the days"),
        Message("300 days of ten random walks. The class flips at random, on 8% of the days."),
        Message(
            "The day before and the day after are among the training rows. They look almost the "
            "same, and nearly always have the same class."
        ),
    ),
    LeakDescription(
        "visits",
        Message("Patients"),
        Message("Split a patient's visits"),
        Message("40 patients with 5 visits each. A patient's class is unrelated to the columns."),
        Message(
            "The model recognises the patient from their other visits. That is no help with a "
            "new patient."
        ),
    ),
)
LEAK_DESCRIPTIONS = {description.key: description for description in _DESCRIPTIONS}

PIPELINE_QUESTIONS = (
    SelfCheckQuestion(
        Message("5,000 genes, one sample for each person"),
        "leaks",
        Message("The nested CV is in order, but the genes were chosen with all rows' classes."),
        _render_snippet("show_quiz_pipeline", "genes"),
    ),
    SelfCheckQuestion(
        Message("Loan applications, one for each customer"),
        "clean",
        Message("Every step is inside the pipeline, and the search is inside the outer folds."),
        _render_snippet("show_quiz_pipeline", "loans"),
    ),
    SelfCheckQuestion(
        Message("X-rays, several of each patient"),
        "leaks",
        Message("The pipeline is in order, but one patient's images land on both sides."),
        _render_snippet("show_quiz_pipeline", "x-rays"),
    ),
    SelfCheckQuestion(
        Message("Tomorrow's demand, from one row a day"),
        "clean",
        Message("The new column looks only backwards, and each fold trains on the past."),
        _render_snippet("show_quiz_pipeline", "demand"),
    ),
    SelfCheckQuestion(
        Message("Sales of houses, each sold once"),
        "clean",
        Message(
            "This step comes before the split, but it learns nothing from other rows, so it "
            "cannot pass anything on."
        ),
        _render_snippet("show_quiz_pipeline", "houses"),
    ),
    SelfCheckQuestion(
        Message("Insurance claims, of which few are fraud"),
        "leaks",
        Message("The test set is used only once, but it holds duplicates of training rows."),
        _render_snippet("show_quiz_pipeline", "fraud"),
    ),
)
