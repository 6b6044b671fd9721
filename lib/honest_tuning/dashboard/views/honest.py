"""Cached results, charts, text and self-check for the page on nested CV and holdout testing."""

from collections.abc import Sequence
from typing import Any

import altair as alt
import numpy as np

from honest_tuning.dashboard.ui import charts, job_client, layout
from honest_tuning.dashboard.ui.markdown import translate_markdown, translate_markdown_plural
from honest_tuning.dashboard.views import selection
from honest_tuning.dashboard.views.components import SelfCheckQuestion
from honest_tuning.experiments import honest
from honest_tuning.experiments.honest import NON_NESTED_SPEC, NestedCVScores, compute_bbc_score
from honest_tuning.i18n import Message, _
from honest_tuning.model_selection.intervals import TIE_TOLERANCE, Interval
from honest_tuning.model_selection.score_table import ExperimentConfig, ScoredCandidate, ScoreTable
from honest_tuning.model_selection.split_specs import Holdout


@job_client.cache_data
def get_bbc_score(config: ExperimentConfig, table: ScoreTable) -> float:
    return compute_bbc_score(config, NON_NESTED_SPEC, table)


@job_client.cache_data
def get_nested_interval(config: ExperimentConfig, outer_tables: list[ScoreTable]) -> Interval:
    return honest.compute_nested_interval(config, outer_tables)


@job_client.cache_data
def get_holdout_interval(config: ExperimentConfig, split_seed: int, table: ScoreTable) -> Interval:
    return honest.compute_holdout_interval(config, Holdout(split_seed), table)


def render_cv_diagram(
    table: ScoreTable, *, test_start: int, is_inner_cv: bool, title: str, height: int
) -> None:
    """Plot one bar per fit, with samples ordered by fold and the test set at `test_start`."""
    train_role, validation_role, test_role, unused_role = _get_role_colours()
    n_train, n_test = table.n_train, table.n_test
    # With time-ordered splits, the first samples are in no validation fold, and each fit uses
    # only the samples before its validation fold.
    n_train_only = n_train - table.n_validation
    fold_edges = n_train_only + np.r_[0, table.split_sizes[:-1].cumsum()]
    test_start = n_train if n_train_only else test_start
    fit_labels = [
        _("Inner fold {number:n}", number=number)
        if is_inner_cv
        else _("Fold {number:n}", number=number)
        for number in range(1, len(fold_edges))
    ]
    fit_labels.append(_("Winner") if n_test else _("Shipped"))

    segments = []
    for index, fit_label in enumerate(fit_labels):
        is_fold = index < len(fit_labels) - 1
        start, end = (fold_edges[index], fold_edges[index + 1]) if is_fold else (0, 0)
        n_used = end if n_train_only and is_fold else n_train
        role_sizes = {validation_role: end - start, train_role: n_used - (end - start)}
        for role, left, right in (
            (train_role, 0, start),
            (validation_role, start, end),
            (train_role, end, n_used),
        ):
            # The test set may lie inside the segment, so add the parts before and after it.
            segments.append((fit_label, role, left, min(right, test_start), role_sizes[role]))
            shifted_left = max(left, test_start) + n_test
            segments.append((fit_label, role, shifted_left, right + n_test, role_sizes[role]))
        role = unused_role if is_fold else test_role
        segments.append((fit_label, role, test_start, test_start + n_test, n_test))
    nonempty_segments = [segment for segment in segments if segment[2] < segment[3]]
    columns = map(list, zip(*nonempty_segments, strict=True))
    charts.render_chart(
        _build_cv_diagram,
        tuple(fit_labels),
        title,
        height,
        alt_text=_("Which rows train, choose and score in each fit of the search."),
        segments=dict(zip(("fit", "role", "left", "right", "rows"), columns, strict=True)),
    )


def _get_role_colours() -> dict[str, str]:
    return {
        _("Trains"): "#8C8C9970",
        _("Chooses"): charts.VALIDATION_COLOR,
        _("Scores"): charts.TEST_COLOR,
        _("Locked away"): f"{charts.TEST_COLOR}38",
    }


def _build_cv_diagram(fit_labels: tuple[str, ...], title: str, height: int) -> Any:
    return (
        charts.make_chart("segments")
        .mark_bar(cornerRadius=0)
        .encode(
            x=alt.X("left:Q", title=_("Rows, lined up by fold"))
            .scale(nice=False)
            .axis(grid=False, tickCount=5),
            x2="right:Q",
            y=alt.Y("fit:N", title=None).scale(domain=list(fit_labels), paddingInner=0.2),
            color=charts.make_color_encoding(
                "role", _get_role_colours(), symbolType="square", columns=2
            ),
            tooltip=[
                charts.make_tooltip("role", " "),
                charts.make_tooltip("rows", _("Rows"), ",d"),
            ],
        )
        .properties(title=title, height=height)
    )


def render_fold_scores(folds: Sequence[ScoredCandidate], n_shown: int) -> None:
    """Plot the scores of the first `n_shown` folds, on axes that cover all `folds`."""
    inner_label, outer_label = _get_score_colours()
    inner_scores = [fold.validation for fold in folds[:n_shown]]
    outer_scores = [fold.test for fold in folds[:n_shown]]
    charts.render_chart(
        _build_fold_scores,
        len(folds),
        alt_text=_("The inner and outer score of each outer fold's winner."),
        scores={
            "fold": [*range(1, len(inner_scores) + 1)] * 2,
            "kind": [inner_label] * len(inner_scores) + [outer_label] * len(outer_scores),
            "score": inner_scores + outer_scores,
        },
        extent={"score": [score for fold in folds for score in (fold.validation, fold.test)]},
    )


def _get_score_colours() -> dict[str, str]:
    return {_("Inner score"): charts.VALIDATION_COLOR, _("Outer score"): charts.TEST_COLOR}


def _build_fold_scores(n_folds: int) -> Any:
    x = alt.X("score:Q", title=None, axis=charts.make_score_axis(grid=True)).scale(
        zero=False, padding=10
    )
    y = alt.Y("fold:O", title=_("Outer fold")).scale(domain=list(range(1, n_folds + 1)))
    scores = charts.make_chart("scores").encode(x=x, y=y)
    return alt.layer(
        charts.make_chart("extent").mark_point(opacity=0).encode(x=x),
        scores.mark_line(color=charts.NEUTRAL_COLOR).encode(detail="fold:O"),
        scores.mark_circle(size=150, opacity=1).encode(
            color=charts.make_color_encoding("kind", _get_score_colours()),
            tooltip=[
                charts.make_tooltip("kind", " "),
                charts.make_tooltip("score", _("Mean score"), charts.PERCENT_FORMAT),
            ],
        ),
    ).properties(height=220)


def describe_holdout_steps(
    config: ExperimentConfig, table: ScoreTable, best_candidate: ScoredCandidate
) -> str:
    return translate_markdown(
        "1. **Lock away** {test:n} {noun} before you tune anything.\n"
        "2. **Choose** on the other {tune:n}. {setting} wins, with :orange[**{validation:pct}**].\n"
        "3. **Score** it once and report :blue[**{score:pct}**], like it or not.\n\n"
        "This is simple and fair, but it rests on {test:n} {noun}. Nested CV lets every row score.",
        test=table.n_test,
        tune=table.n_train,
        noun=config.dataset.row_noun,
        setting=config.model_spec.format_candidate(best_candidate.index),
        validation=best_candidate.validation,
        score=best_candidate.test,
    )


def describe_outer_fold(
    config: ExperimentConfig, table: ScoreTable, best_candidate: ScoredCandidate
) -> str:
    return translate_markdown(
        "1. **Lock away** {test:n} {noun}.\n"
        "2. **Choose:** search on the other {tune:n}. {setting} wins, with an inner score of "
        ":orange[**{inner:pct}**].\n"
        "3. **Score:** train that setting on all {tune:n}. On the locked rows it gets an outer "
        "score of :blue[**{outer:pct}**]. Keep that number and throw the model away.",
        test=table.n_test,
        tune=table.n_train,
        noun=config.dataset.row_noun,
        setting=config.model_spec.format_candidate(best_candidate.index),
        inner=best_candidate.validation,
        outer=best_candidate.test,
    )


def describe_final_search(config: ExperimentConfig, nested: NestedCVScores) -> str:
    return translate_markdown(
        "1. **Search once more,** on all {rows:n} {noun}. {setting} wins, with "
        ":orange[**{flat:pct}**].\n"
        "2. **Ship** that setting, trained on all rows.\n"
        "3. **Estimate** its score by the mean of the five outer scores, :blue[**{nested:pct}**]. "
        "No rows are left to test this one model, but the procedure that made it has been tested.",
        rows=config.dataset.n_samples,
        noun=config.dataset.row_noun,
        setting=config.model_spec.format_candidate(nested.best_candidate.index),
        flat=nested.non_nested_score,
        nested=nested.nested_score,
    )


def build_nested_summary(
    config: ExperimentConfig, nested: NestedCVScores, bbc_score: float, interval: Interval
) -> list[str]:
    outer_scores = [fold.test for fold in nested.outer_folds]
    return [
        _describe_score_difference(nested),
        translate_markdown(
            "The bootstrap correction says **{score:pct}**, for a sixth of the fits.",
            score=bbc_score,
        ),
        translate_markdown(
            "The outer scores run from {low:pct} to {high:pct}. A fair number is still a noisy "
            "one, so this one comparison does not measure the curse.",
            low=min(outer_scores),
            high=max(outer_scores),
        ),
        translate_markdown_plural(
            "All five outer folds chose the same setting. Even so, nested CV scores the search, "
            "not that setting.",
            "The five outer folds chose {n:n} different settings. Nested CV scores the search, not "
            "any one setting.",
            len({fold.index for fold in nested.outer_folds}),
        ),
        _build_conclusion(config, nested.best_candidate, interval),
    ]


def build_holdout_summary(
    config: ExperimentConfig, best_candidate: ScoredCandidate, interval: Interval
) -> list[str]:
    return [
        translate_markdown(
            "The winner's validation score is **{validation:pct}**, and its one test gives "
            "**{test:pct}**. Only the test had no part in choosing it.",
            validation=best_candidate.validation,
            test=best_candidate.test,
        ),
        translate_markdown(
            "Another split gives another number, and perhaps another winner. In real work you "
            "get one split: trying several and keeping the best would spoil the test."
        ),
        _build_conclusion(config, best_candidate, interval),
    ]


def _build_conclusion(
    config: ExperimentConfig, best_candidate: ScoredCandidate, interval: Interval
) -> str:
    values = {
        "setting": config.model_spec.format_candidate(best_candidate.index),
        "value": interval.value,
        "low": interval.low,
        "high": interval.high,
    }
    if selection.is_upload_selected():
        return translate_markdown(
            "The lesson's protocol selects {setting}, and estimates **{value:pct}** (95% interval "
            "{low:pct} to {high:pct}). For your own table, take the score to report from “What "
            "score should I report?”, which repeats the folds.",
            **values,
        )
    return translate_markdown(
        "Ship {setting}, and report **{value:pct}** (95% interval {low:pct} to {high:pct}).",
        **values,
    )


def make_interval_card(interval: Interval, note: str) -> layout.MetricCard:
    bounds = _("{low:pct} to {high:pct}", low=interval.low, high=interval.high)
    return layout.MetricCard(_("95% interval"), bounds, note)


def describe_shuffled_score(config: ExperimentConfig, shuffled_score: float) -> str:
    if config.strategy.name == "ordered":
        split_description = translate_markdown(
            "Each model here trains on the past, and is scored on what came later."
        )
    else:
        split_description = translate_markdown(
            "Rows that belong together stay on one side of every split here."
        )
    return f"{split_description} " + translate_markdown(
        "Shuffling the rows would have claimed **{claim:pct}**.", claim=shuffled_score
    )


def _describe_score_difference(nested: NestedCVScores) -> str:
    values = {
        "flat": nested.non_nested_score,
        "nested": nested.nested_score,
        "gap": nested.non_nested_score - nested.nested_score,
    }
    if values["gap"] > TIE_TOLERANCE:
        return translate_markdown(
            "The winner's own CV score is **{flat:pct}**, and nested CV says **{nested:pct}**: "
            "{gap:pt} points less.",
            **values,
        )
    return translate_markdown(
        "The winner's own CV score is **{flat:pct}**, and nested CV says **{nested:pct}**. This "
        "time the fair number is no lower; the curse is about what happens on average.",
        **values,
    )


QUESTIONS = (
    SelfCheckQuestion(
        Message("The winner's score forecasts new data: true or false?"),
        "false",
        Message(
            "The winner was picked for scoring high, and part of any high score is luck that will "
            "not come back. So its score tends to be too high."
        ),
    ),
    SelfCheckQuestion(
        Message("An inflated score means that tuning made the model worse: true or false?"),
        "false",
        Message(
            "These are two questions. The winner can be the best model you have, and still be "
            "less good than its own score says. Whether tuning helped shows only beside the "
            "untuned default."
        ),
    ),
    SelfCheckQuestion(
        Message("After nested CV you ship the model of the best outer fold: true or false?"),
        "false",
        Message(
            "That would be choosing by the test again. Nested CV only scores the procedure; the "
            "model to ship comes from one last search on all rows."
        ),
    ),
    SelfCheckQuestion(
        Message("A test set stays fair only if it influences no choice: true or false?"),
        "true",
        Message(
            "If you look at the test score and then change the model, the seed or the threshold, "
            "the test set has become a validation set."
        ),
    ),
)
