"""Controls, headline metrics and text that several lesson pages share."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import streamlit as st

from honest_tuning.dashboard.ui import controls, layout
from honest_tuning.dashboard.ui.layout import MetricCard
from honest_tuning.dashboard.ui.markdown import escape_markdown, translate_markdown
from honest_tuning.dashboard.views.selection import SPLIT_SEEDS
from honest_tuning.experiments.search import BestCandidates
from honest_tuning.i18n import Message, _, format_number
from honest_tuning.model_selection.intervals import MeanEstimate
from honest_tuning.model_selection.score_table import ExperimentConfig, ScoredCandidate


def render_split_slider() -> int:
    return controls.render_slider(
        _("Split"),
        "split",
        SPLIT_SEEDS,
        0,
        help=_("Each number shuffles the rows differently before the test set is taken out."),
    )


def render_tie_rule_selector() -> None:
    controls.render_choice(
        _("Among tied settings, take"),
        "ties",
        {"simplest": _("the simplest"), "first": _("the first")},
        "simplest",
        style="list",
        help=_("scikit-learn's GridSearchCV takes the first in its own order."),
    )


def make_validation_card(score: float, note: str, label: str) -> MetricCard:
    return MetricCard(f":orange[**{label}**]", format_number(score, "pct"), note)


def make_test_card(score: float, note: str, label: str) -> MetricCard:
    return MetricCard(f":blue[**{label}**]", format_number(score, "pct"), note)


def format_margin(mean: MeanEstimate) -> str:
    return translate_markdown("± {margin:pt} points", margin=mean.margin)


def make_gap_card(gap: MeanEstimate, label: str = "") -> MetricCard:
    return MetricCard(
        label or _("Mean gap"),
        _("{gap:+pt} points", gap=gap.value),
        format_margin(gap),
        help=_("Validation minus test. The ± gives the 95% interval of the mean."),
    )


def make_validation_higher_card(best_candidates: BestCandidates, unit: str) -> MetricCard:
    value = _(
        "{part:n} of {whole:n}",
        part=best_candidates.n_validation_higher,
        whole=best_candidates.n_searches,
    )
    return MetricCard(_("Validation higher"), value, unit)


def render_candidate_table(
    config: ExperimentConfig,
    candidates: Sequence[ScoredCandidate],
    columns: Mapping[str, Callable[[ScoredCandidate], str]],
) -> None:
    """Render a numbered row per candidate: its hyperparameter values, then `columns`."""
    names = [hyperparameter.name for hyperparameter in config.model_spec.hyperparameters]
    layout.render_text_table(
        ["#", *names, *columns],
        [
            [
                str(number),
                *(str(config.model_spec.candidate_params[candidate.index][name]) for name in names),
                *(format_cell(candidate) for format_cell in columns.values()),
            ]
            for number, candidate in enumerate(candidates, 1)
        ],
    )


def format_sample_count(
    config: ExperimentConfig, score: float, n_samples: int, *, exact: bool = True
) -> str:
    """Return the number of samples and, if `score` is an accuracy, how many were correct.

    Pass `exact=False` for a mean over folds of unequal size, whose count is approximate.
    """
    values = {"right": score * n_samples, "rows": n_samples, "noun": config.dataset.row_noun}
    if config.metric.key != "accuracy":
        return translate_markdown("on {rows:n} {noun}", **values)
    if exact:
        return translate_markdown("{right:n} of {rows:n} {noun}", **values)
    return translate_markdown("about {right:n} of {rows:n} {noun}", **values)


def describe_bootstrap_correction() -> str:
    return translate_markdown(
        "draw rows at random from the search's stored predictions, choose the winner on those, "
        "and score it on the rest. It needs no new fits."
    )


def describe_metric(config: ExperimentConfig) -> str:
    return translate_markdown(
        "The score is {metric}: {meaning}. The positive class is “{positive}”.",
        metric=config.metric.name,
        meaning=config.metric.description,
        positive=config.dataset.positive_name,
    )


def describe_search_method(config: ExperimentConfig) -> list[str]:
    """Return sentences on the splits, the scores, the metric, ties and preprocessing, in order."""
    if config.ties == "simplest":
        tie_rule = translate_markdown("Where scores tie, the simplest setting wins.")
    else:
        tie_rule = translate_markdown(
            "Where scores tie, the first setting in scikit-learn's order wins."
        )
    return [
        escape_markdown(str(config.strategy.description)),
        translate_markdown(
            "A setting's validation score is its mean over the folds, each scored by a model "
            "that did not train on it. For its test score it is trained on all the tuning rows."
        ),
        describe_metric(config),
        tie_rule,
        translate_markdown(
            "Any imputing, encoding or scaling is learned from each model's training rows alone."
        ),
    ]


def render_dataset_credit(config: ExperimentConfig) -> None:
    if config.dataset.credit:
        st.caption(escape_markdown(str(config.dataset.credit)))


class SelfCheckQuestion(NamedTuple):
    prompt: Message
    correct_answer: str
    explanation: Message
    code: str = ""


def render_self_check(
    questions: Sequence[SelfCheckQuestion], options: Mapping[str, str], key_prefix: str
) -> None:
    """Render `questions`, each with `options`, and with its explanation once it is answered."""
    grid = st.grid(2, min_column_width=320, border=True)
    for number, question in enumerate(questions, 1):
        with grid.cell():
            if question.code:
                st.markdown(f"**{escape_markdown(str(question.prompt))}**")
                st.code(question.code, wrap_lines=True)
            label, key = str(question.prompt), f"{key_prefix}{number}"
            answer = controls.render_choice(label, key, options, "", hide_label=bool(question.code))
            if answer == question.correct_answer:
                st.success(_("Right. {why}", why=question.explanation))
            elif answer:
                st.info(_("Not quite. {why}", why=question.explanation))


def describe_tuning_gain(gain: MeanEstimate) -> str:
    """Return whether tuning helped, given `gain`, the tuned minus the untuned model's score."""
    return {
        1: translate_markdown("**Did tuning beat the default? Yes.**"),
        0: translate_markdown("**Did tuning beat the default? There is no clear difference.**"),
        -1: translate_markdown(
            "**Did tuning beat the default? No, it did worse.** That is *overtuning*."
        ),
    }[gain.sign]
