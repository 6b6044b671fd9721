"""The debrief of revealed rounds: metrics, charts, summary, method, data and script."""

import numpy as np
import pandas as pd
import streamlit as st

from honest_tuning.classroom.records import RoundState
from honest_tuning.classroom.standings import MeanScores, RoundResults
from honest_tuning.dashboard.ui import controls, job_client, layout, query_state
from honest_tuning.dashboard.ui.layout import MetricCard
from honest_tuning.dashboard.ui.markdown import (
    escape_markdown,
    translate_markdown,
    translate_markdown_plural,
)
from honest_tuning.dashboard.views import components as lesson_components
from honest_tuning.dashboard.views.classroom.components import make_config
from honest_tuning.dashboard.views.classroom.slope_chart import render_slope_chart
from honest_tuning.dashboard.views.classroom.store_client import get_results, get_store
from honest_tuning.dashboard.views.lesson_charts import (
    render_gap_decomposition,
    render_score_scatter,
)
from honest_tuning.dashboard.views.scripts import generate_round_script
from honest_tuning.experiments.search import BestCandidates
from honest_tuning.experiments.splits import (
    DEFAULT_N_SPLITS,
    RepeatedHoldoutScores,
    make_split_jobs,
)
from honest_tuning.i18n import _, format_number
from honest_tuning.model_selection.intervals import TIE_TOLERANCE
from honest_tuning.model_selection.score_table import ExperimentConfig, ScoreTable
from honest_tuning.results import format_params

_CHART_HEIGHT = 440
_MIN_VISIBLE_DIFFERENCE = 0.0005
"""A smaller difference is formatted as 0.0 points, so the summary states no direction for it."""
_CSV_COLUMNS = (
    "round", "nickname", "setting", "tries", "locked_in",
    "validation", "test", "validation_place", "test_place", "split_seed",
)  # fmt: skip


def render_debrief(round_state: RoundState) -> None:
    results, config = get_results(round_state), make_config(round_state.rules)
    if not results.student_results:
        st.info(
            translate_markdown(
                "Nobody tried a setting in this round, so there is nothing to compare."
            )
        )
        return
    winner_means = MeanScores.from_results(results.winners)
    class_means = MeanScores.from_results(results.student_results)
    _render_metrics(results, winner_means, class_means)
    left, right = st.columns(2, gap="medium")
    with left.container(key="slope"):
        render_slope_chart(results.student_results, _CHART_HEIGHT)
    with right:
        render_score_scatter(
            np.array([result.validation_score for result in results.student_results]),
            np.array([result.test_score for result in results.student_results]),
            title=_("Each student's choice"),
            count_label=_("Students"),
            highlighted=(_("First place"), *winner_means),
            height=_CHART_HEIGHT,
        )

    layout.render_section(_("Was it luck or selection?"))
    left, right = st.columns([3, 2], gap="medium", vertical_alignment="center")
    with left:
        layout.render_summary(*build_round_summary(results))
    with right:
        render_gap_decomposition(results.baseline_gap, class_means.gap - results.baseline_gap)
    if replay_winners := _replay_round(config, results):
        _render_replay(results, winner_means, replay_winners)
    # The script fits the current candidates, which may differ from those of a stored round.
    is_reproducible = results.scores.candidate_params == config.model_spec.candidate_params
    layout.render_details(
        get_method_notes=lambda: _describe_method(config, results),
        get_script=(lambda: generate_round_script(config, results)) if is_reproducible else None,
        get_data=lambda: build_results_frame(results),
        file_stem=f"round-{round_state.code}-{round_state.number}",
    )
    lesson_components.render_dataset_credit(config)


def _render_metrics(
    results: RoundResults, winner_means: MeanScores, class_means: MeanScores
) -> None:
    winners = results.winners
    caption = escape_markdown(winners[0].student.nickname)
    if len(winners) > 1:
        caption = translate_markdown("mean of {count:n} tied students", count=len(winners))
    layout.render_metrics(
        lesson_components.make_validation_card(
            winner_means.validation, caption, _("Winner's validation")
        ),
        lesson_components.make_test_card(winner_means.test, caption, _("Winner's test")),
        MetricCard(
            _("Mean gap"),
            _("{gap:+pt} points", gap=class_means.gap),
            translate_markdown_plural(
                "{n:n} student", "{n:n} students", len(results.student_results)
            ),
        ),
        MetricCard(
            _("This split's luck"),
            _("{gap:+pt} points", gap=results.baseline_gap),
            translate_markdown("the gap with no choosing"),
        ),
    )


def _replay_round(config: ExperimentConfig, results: RoundResults) -> BestCandidates | None:
    """Return the best of the class's candidates on each lesson split that is computed so far.

    Return `None` with fewer than two splits, or if none of the candidates exists any more.
    """
    tables = job_client.get_tables(make_split_jobs(config, DEFAULT_N_SPLITS), min_results=0)
    # Match by value, not by index: the candidates may have changed since the round was stored.
    tried_params = [results.scores.candidate_params[index] for index in results.tried_indices]
    candidate_indices = [
        index
        for index, params in enumerate(config.model_spec.candidate_params)
        if params in tried_params
    ]
    if len(tables) < 2 or not candidate_indices:
        return None
    return _select_winners(config, tables, candidate_indices)


@job_client.cache_data
def _select_winners(
    config: ExperimentConfig, tables: list[ScoreTable], candidate_indices: list[int]
) -> BestCandidates:
    return RepeatedHoldoutScores.from_tables(config, tables).select_best(
        np.array(candidate_indices)
    )


def _render_replay(
    results: RoundResults, winner_means: MeanScores, replay_winners: BestCandidates
) -> None:
    layout.render_section(_("Was this round typical?"))
    left, right = st.columns(2, gap="medium", vertical_alignment="center")
    with left.container(key="typical"):
        st.markdown("\n\n".join(build_replay_summary(results, replay_winners)))
    with right:
        render_score_scatter(
            replay_winners.validation_scores,
            replay_winners.test_scores,
            title=_("The class's search on other splits"),
            count_label=_("Splits"),
            highlighted=(_("First place in this round"), *winner_means),
            height=_CHART_HEIGHT,
        )


def _describe_method(config: ExperimentConfig, results: RoundResults) -> list[str]:
    split_text, scores_text, metric_text = lesson_components.describe_search_method(config)[:3]
    return [
        split_text,
        translate_markdown(
            "This round's split has the seed {seed}, which was drawn at random and kept on the "
            "server until the reveal.",
            seed=results.scores.seed,
        ),
        scores_text,
        metric_text,
        translate_markdown(
            "A student's choice is the setting they locked in, or else the earliest of their best "
            "tries. Scores that read the same share a place."
        ),
        translate_markdown(
            "The split's luck is the gap averaged over all settings. Selection is the rest of the "
            "class's mean gap. The students share one split, so that mean has no ±."
        ),
        translate_markdown(
            "The replay takes, on each of the lesson's splits, the best of all the settings that "
            "anyone tried, and the simplest if they tie. On another split the class might have "
            "tried others. Its ± is a 95% t interval over the splits."
        ),
    ]


def build_results_frame(results: RoundResults) -> pd.DataFrame:
    rows = [
        (
            results.round_number,
            result.student.nickname,
            format_params(results.scores.candidate_params[result.candidate_index]),
            len(result.student.trials),
            result.student.locked_index is not None,
            result.validation_score,
            result.test_score,
            result.validation_rank,
            result.test_rank,
            results.scores.seed,
        )
        for result in results.student_results
    ]
    return pd.DataFrame(rows, columns=_CSV_COLUMNS)


# Summaries. Each selects its sentences by the outcome, so that it is true for every split.


def build_round_summary(results: RoundResults) -> list[str]:
    return [
        _describe_winners(results),
        _describe_rank_changes(results),
        _describe_gap_components(results),
        translate_markdown(
            "The test is noisy too: each of its {rows:n} rows is worth {step:pt} points. Picking "
            "the best test score now would be one more selection.",
            rows=results.scores.n_test,
            step=1 / results.scores.n_test,
        ),
    ]


def _describe_winners(results: RoundResults) -> str:
    winners, student_count = results.winners, len(results.student_results)
    means = MeanScores.from_results(winners)
    fields = {
        "validation": means.validation,
        "test": means.test,
        "nickname": winners[0].student.nickname,
    }
    if student_count == 1:
        return translate_markdown(
            "Only **{nickname}** played, with {validation:pct} on validation and {test:pct} on the "
            "test, so there is no ranking to reshuffle.",
            **fields,
        )
    if len(winners) > 1:
        return translate_markdown(
            "**{winners:n} students** shared first place on validation, with {validation:pct}. On "
            "the test they averaged {test:pct}. Still first: **{held:n} of {winners:n}**.",
            held=sum(winner.test_rank == 1 for winner in winners),
            winners=len(winners),
            **fields,
        )
    if winners[0].test_rank == 1:
        return translate_markdown(
            "**{nickname}** won on validation with {validation:pct}, and **stayed first**: nobody "
            "beat their {test:pct} on the test.",
            **fields,
        )
    return translate_markdown(
        "**{nickname}** won on validation with {validation:pct}, but **fell to place {rank:n} of "
        "{count:n}** on the test, with {test:pct}.",
        rank=winners[0].test_rank,
        count=student_count,
        **fields,
    )


def _describe_rank_changes(results: RoundResults) -> str:
    if len(results.student_results) == 1:
        return ""
    means = MeanScores.from_results(results.student_results)
    return translate_markdown_plural(
        "The class averaged {validation:pct} on validation and {test:pct} on the test. **{n:n} of "
        "{count:n}** was overtaken by someone they had beaten.",
        "The class averaged {validation:pct} on validation and {test:pct} on the test. **{n:n} of "
        "{count:n}** were overtaken by someone they had beaten.",
        results.overtaken_count,
        count=len(results.student_results),
        validation=means.validation,
        test=means.test,
    )


def _describe_gap_components(results: RoundResults) -> str:
    gap = MeanScores.from_results(results.student_results).gap
    selection_bias = gap - results.baseline_gap
    decomposition = translate_markdown(
        "The mean gap, validation minus test, is **{gap:+pt}** points. **{luck:+pt2}** of that is "
        "this split's luck, which the average setting has with no choosing, and "
        "**{selection:+pt2}** is selection.",
        gap=gap,
        luck=results.baseline_gap,
        selection=selection_bias,
    )
    if selection_bias >= _MIN_VISIBLE_DIFFERENCE:
        conclusion = translate_markdown(
            "So the chosen settings had a larger gap than the average setting."
        )
    elif selection_bias <= -_MIN_VISIBLE_DIFFERENCE:
        conclusion = translate_markdown(
            "So this time the chosen settings had a smaller gap than the average setting."
        )
    else:
        conclusion = translate_markdown(
            "So this time choosing made no visible difference to the gap."
        )
    return f"{decomposition} {conclusion}"


def build_replay_summary(results: RoundResults, replay_winners: BestCandidates) -> list[str]:
    round_gap, mean_gap = MeanScores.from_results(results.winners).gap, replay_winners.mean_gap
    comparison = translate_markdown_plural(
        "In this round, first place had a gap of **{gap:+pt}** points. The class's {n:n} setting, "
        "replayed on {count:n} other splits, had a larger gap on **{larger:n}** of them.",
        "In this round, first place had a gap of **{gap:+pt}** points. The best of the class's "
        "{n:n} settings, replayed on {count:n} other splits, had a larger gap on **{larger:n}** "
        "of them.",
        len(results.tried_indices),
        count=replay_winners.n_searches,
        gap=round_gap,
        larger=(
            replay_winners.validation_scores - replay_winners.test_scores
            > round_gap + TIE_TOLERANCE
        ).sum(),
    )
    estimate = translate_markdown(
        "On those splits validation was higher in {higher:n} of {count:n}, and the mean gap was "
        "**{gap:+pt} ± {margin:pt}** points.",
        higher=replay_winners.n_validation_higher,
        count=replay_winners.n_searches,
        gap=mean_gap.value,
        margin=mean_gap.margin,
    )
    conclusions = {
        1: translate_markdown(
            "So on average the winning score promises too much, whatever happened today."
        ),
        0: translate_markdown(
            "That interval includes zero, so it does not show that the score is inflated."
        ),
        -1: translate_markdown(
            "So with these settings the winning score was, on average, too modest."
        ),
    }
    return [comparison, f"{estimate} {conclusions[mean_gap.sign]}"]


# Earlier rounds


def get_selected_round(latest_round: RoundState, max_number: int) -> RoundState:
    """Return the round of the `round` query parameter, by default round `max_number`.

    A new round or a reveal resets the parameter.
    """
    state_key = f"{latest_round.code} {latest_round.number} {latest_round.is_revealed}"
    query_state.reset_on_change(["round"], "round_of", state_key)
    return _get_round(
        latest_round, query_state.get_param("round", range(1, max_number + 1), max_number)
    )


def _get_round(latest_round: RoundState, round_number: int) -> RoundState:
    return get_store().get_round(latest_round.code, round_number) or latest_round


def render_round_selector(max_number: int) -> None:
    if max_number > 1:
        labels = {n: _("Round {number:n}", number=n) for n in range(1, max_number + 1)}
        controls.render_choice(_("Round"), "round", labels, max_number, hide_label=True)


def render_round_comparison(latest_round: RoundState) -> None:
    rounds = (_get_round(latest_round, number) for number in range(1, latest_round.number + 1))
    revealed_rounds = [round_state for round_state in rounds if round_state.is_revealed]
    if len(revealed_rounds) < 2:
        return
    rows = [_format_comparison_row(round_state) for round_state in revealed_rounds]
    layout.render_section(_("The rounds side by side"))
    winner_labels = [_("Winner's validation"), _("Winner's test")]
    header = [_("Round"), _("Students"), *winner_labels, _("Mean gap"), _("This split's luck")]
    layout.render_text_table(header, rows)


def _format_comparison_row(round_state: RoundState) -> list[str]:
    results, config = get_results(round_state), make_config(round_state.rules)
    score_cells = ["–"] * 3
    if results.student_results:
        score_cells = [
            *(format_number(score, "pct") for score in MeanScores.from_results(results.winners)),
            format_number(MeanScores.from_results(results.student_results).gap, "+pt"),
        ]
    return [
        f"{round_state.number} · {config.dataset.name} · {config.model_spec.name}",
        str(len(results.student_results)),
        *score_cells,
        format_number(results.baseline_gap, "+pt"),
    ]
