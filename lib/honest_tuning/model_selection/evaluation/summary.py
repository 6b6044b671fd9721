"""Aggregates the results of the outer folds into an `EvaluationResult`."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
import pandas as pd
from sklearn import config_context

from honest_tuning.data.preparation.dependence import UPSTREAM_LEAKAGE_NOTE
from honest_tuning.errors import InputError
from honest_tuning.i18n import Message
from honest_tuning.metrics.formulas import Floats
from honest_tuning.model_selection import intervals
from honest_tuning.model_selection.evaluation import scorers
from honest_tuning.model_selection.evaluation.nested_cv import BASELINES, OuterFoldResult
from honest_tuning.model_selection.evaluation.plan import NestedCVPlan
from honest_tuning.model_selection.evaluation.result import EvaluationResult, RankedSearch
from honest_tuning.model_selection.evaluation.search import Search, SearchOutcome
from honest_tuning.model_selection.inner_splits import take_params
from honest_tuning.model_selection.intervals import Interval, ScoreInterval
from honest_tuning.model_selection.model_spec import MODEL_PREFIX
from honest_tuning.model_selection.split_strategies import CVSplits, Ordered, Shuffled
from honest_tuning.results import format_params

type FoldResults = Sequence[OuterFoldResult]
_MAX_LISTED_FAILURES = 5


def summarize_folds(plan: NestedCVPlan, results: FoldResults) -> EvaluationResult:
    """Return the evaluation from the `results` of `plan.jobs`, in their order."""
    with config_context(**plan.first_search.sklearn_config):
        return _Summary(plan, results).build_result()


class _FoldScores:
    """The values whose mean is a model's score, and whose variance gives its interval.

    These are the fold scores, unless a metric of predicted labels is undefined on some fold.
    Omitting that fold would ignore its false positives, so the metric is then computed once on the
    pooled predictions, and the values are its jackknife pseudo-values over the folds.
    """

    def __init__(self, search: Search, splits: CVSplits, results: Sequence[FoldResults]) -> None:
        self._search, self._splits = search, splits
        is_undefined = False
        for folds in results:
            for key in ("search", *BASELINES):
                is_nan = np.isnan(_get_scores(folds, key))
                is_undefined |= bool(is_nan.any() and (key == "search" or not is_nan.all()))
        self.is_pooled = is_undefined and scorers.accepts_labels(
            search.scorer.scoring, search.y, search.classes, with_scores=False
        )

    def compute_values(self, folds: FoldResults, key: str = "search") -> Floats:
        if not self.is_pooled or not all(key in fold.y_pred for fold in folds):
            return _get_scores(folds, key)
        search, n_folds = self._search, len(folds)
        test = np.concatenate([test for _, test in self._splits])
        fold_indices = np.repeat(np.arange(n_folds), [len(test) for _, test in self._splits])
        y_pred = np.concatenate([fold.y_pred[key] for fold in folds])

        def score_without(fold_index: int) -> float:
            mask = fold_indices != fold_index
            return scorers.compute_score(
                scorers.make_label_predictor(y_pred[mask], search.classes),
                search.y[test[mask]],
                search.scorer.scoring,
                search.classes,
                **take_params(search.score_params, search.dataset, test[mask]),
            )

        replicates = np.array([score_without(index) for index in range(n_folds)])
        values: Floats = score_without(-1) + (n_folds - 1) * (replicates.mean() - replicates)
        return values


def _get_scores(folds: FoldResults, key: str) -> Floats:
    return np.array([fold.scores.get(key, np.nan) for fold in folds])


class _Summary:
    def __init__(self, plan: NestedCVPlan, results: FoldResults) -> None:
        self._plan, self._names = plan, list(plan.searches)
        n_searches, n_splits = len(self._names), len(plan.splits)
        rows = [results[start : start + n_searches] for start in range(0, len(results), n_searches)]
        selected = [
            int(np.nan_to_num([fold.selection_score for fold in row], nan=-np.inf).argmax())
            for row in rows
        ]
        winners = [row[index] for row, index in zip(rows, selected, strict=True)]
        self._all_folds = [fold for row in rows[: n_splits + 1] for fold in row]
        self._folds_by_search = list(zip(*rows[:n_splits], strict=True))
        self._selected, self._final_name = selected[:n_splits], self._names[selected[n_splits]]
        self._outer, self._final = winners[:n_splits], winners[n_splits].outcome
        self._shuffled = winners[n_splits + 1 :]
        self._metric = plan.first_search.scorer.name
        self._param_prefix = MODEL_PREFIX if plan.first_search.model_spec else ""
        self._ratio = intervals.compute_test_train_ratio(plan.splits)
        self._fold_scores = _FoldScores(plan.first_search, plan.splits, self._folds_by_search)

    def build_result(self) -> EvaluationResult:
        plan, prepared, dataset = self._plan, self._plan.prepared, self._plan.prepared.dataset
        values = self._fold_scores.compute_values(self._outer)
        interval = self._compute_interval(values)
        baselines: dict[str, float | None] = dict.fromkeys(BASELINES)
        gains: dict[str, Interval | None] = dict.fromkeys(BASELINES)
        for key in BASELINES:
            baseline = self._fold_scores.compute_values(self._outer, key)
            if np.isfinite(values - baseline).sum() > 1:
                baselines[key] = float(np.nanmean(baseline))
                gains[key] = intervals.compute_corrected_t_interval(values - baseline, self._ratio)
        wins = Counter(
            f"{self._names[index]}: " * (len(self._names) > 1)
            + format_params(self._get_best_params(fold.outcome))
            for index, fold in zip(self._selected, self._outer, strict=True)
        )
        is_comparable = plan.searches[self._final_name].is_tuned_for_scorer
        return EvaluationResult(
            task={0: "regression", 2: "binary"}.get(len(dataset.class_names), "multiclass"),
            metric=self._metric,
            scheme=self._get_scheme_name(),
            why=prepared.split_reason if plan.splitters else Message("Your own splits were used."),
            score=interval.value,
            low=interval.low,
            high=interval.high,
            fold_scores=_get_scores(self._outer, "search").tolist(),
            pooled=self._fold_scores.is_pooled,
            claimed=self._final.best_score if is_comparable else None,
            shuffled=self._compute_shuffled_score(),
            baselines=baselines,
            gains=gains,
            verdict=_build_verdict(gains["dummy"], gains["default"]),
            search=self._final_name,
            shipped=self._get_best_params(self._final),
            wins=dict(wins.most_common()),
            fits=sum(fold.outcome.n_fits for fold in self._all_folds),
            failed=dict(self._failures),
            warnings={category: count for category, (count, _) in self._warnings.items()},
            seeds=plan.seeds,
            ranking=self._ranking,
            rows=dataset.n_samples,
            features=dataset.feature_names,
            left_out=prepared.excluded_columns,
            positive=dataset.positive_name if len(dataset.class_names) == 2 else None,
            notes=(
                *prepared.notes,
                *self._iter_fit_notes(),
                *self._iter_score_notes(),
                UPSTREAM_LEAKAGE_NOTE,
            ),
            predictions=self._build_predictions(),
            plan=plan,
            final_outcome=self._final,
            interval=interval,
        )

    def _get_best_params(self, outcome: SearchOutcome) -> dict[str, object]:
        return {
            name.removeprefix(self._param_prefix): value
            for name, value in outcome.best_params.items()
        }

    def _compute_interval(self, values: Floats) -> ScoreInterval:
        if np.isnan(values).sum() > len(values) / 2 or np.isfinite(values).sum() < 2:
            raise InputError(
                "{metric} is undefined on too many test folds, because they lack a class or the "
                "model never predicts it. Choose another metric, use fewer folds, or add rows or "
                "groups of the rarer class.",
                metric=self._metric,
            )
        # Pseudo-values, unlike their mean, can lie outside the metric's range.
        observed = values.mean(keepdims=True) if self._fold_scores.is_pooled else values
        bounds = intervals.infer_metric_bounds(self._metric, observed)
        return intervals.compute_score_interval(
            values, self._ratio, bounds, self._plan.effective_size
        )

    def _compute_shuffled_score(self) -> float | None:
        if not self._shuffled or not all(fold.scores for fold in self._shuffled):
            return None
        jobs = self._plan.shuffled_jobs[:: len(self._names)]
        splits = [(job.train, job.test) for job in jobs]
        values = _FoldScores(jobs[0].search, splits, [self._shuffled]).compute_values(
            self._shuffled
        )
        return None if np.isnan(values).all() else float(np.nanmean(values))

    def _get_scheme_name(self) -> str:
        """A user's splits can be ordered by row, although no time order was stated or found."""
        plan = self._plan
        is_forward = all(train.max() < test.min() for train, test in plan.splits)
        return Ordered.name if is_forward and plan.strategy == Shuffled() else plan.strategy.name

    @cached_property
    def _failures(self) -> Counter[str]:
        failures = sum((fold.outcome.failures for fold in self._all_folds), Counter[str]())
        return Counter(
            {name.replace(self._param_prefix, ""): count for name, count in failures.items()}
        )

    @cached_property
    def _warnings(self) -> dict[str, tuple[int, str]]:
        """By category, the number of warnings and the most frequent message."""
        counts = sum((fold.warning_counts for fold in self._all_folds), Counter[tuple[str, str]]())
        totals: dict[str, tuple[int, str]] = {}
        for (category, message), count in counts.most_common():
            total, most_frequent = totals.get(category, (0, message))
            totals[category] = total + count, most_frequent
        return totals

    @cached_property
    def _ranking(self) -> list[RankedSearch]:
        values = [self._fold_scores.compute_values(folds) for folds in self._folds_by_search]
        estimates = [self._compute_interval(search_values) for search_values in values]
        order = np.argsort([-estimate.value for estimate in estimates], stable=True).tolist()
        ranking = []
        for index in order:
            behind = None
            if index != order[0]:
                lead = values[order[0]] - values[index]
                behind = intervals.compute_corrected_t_interval(lead, self._ratio, len(order) - 1)
            ranking.append(
                RankedSearch(
                    self._names[index],
                    score=estimates[index].value,
                    low=estimates[index].low,
                    high=estimates[index].high,
                    fold_scores=_get_scores(self._folds_by_search[index], "search").tolist(),
                    behind=behind,
                    indistinguishable=behind is not None and not behind.sign,
                    chosen=self._selected.count(index),
                )
            )
        return ranking

    def _build_predictions(self) -> pd.DataFrame:
        plan, search = self._plan, self._plan.first_search
        names = {}
        if search.model_spec and search.classes is not None:
            class_indices = search.dataset.y[np.unique(search.y, return_index=True)[1]]
            class_names = (str(search.dataset.class_names[index]) for index in class_indices)
            names = dict(zip(search.classes.tolist(), class_names, strict=True))
        frames = []
        for number, ((_, test), fold) in enumerate(zip(plan.splits, self._outer, strict=True)):
            columns = {
                "row": plan.prepared.get_input_indices()[test],
                "actual": search.y[test],
                "predicted": fold.y_pred["search"],
            }
            for label, probabilities in fold.y_proba.items():
                columns[f"probability_{names.get(label, label)}"] = probabilities.to_numpy()
            frames.append(pd.DataFrame(columns).assign(split=number))
        frame = pd.concat(frames, ignore_index=True)
        labels = {key: frame[key].map(names) for key in ("actual", "predicted") if names}
        return frame.assign(**labels)

    def _iter_fit_notes(self) -> Iterator[Message]:
        if failures := self._failures:
            listed = list(failures)[:_MAX_LISTED_FAILURES]
            yield Message(
                "Inner fits without a score: {count:n}. Their settings could not win: {settings}.",
                count=failures.total(),
                settings="; ".join(listed) + "; …" * (len(failures) > len(listed)),
            )
        for category, (count, message) in self._warnings.items():
            yield Message(
                "{category} during the fits (count: {count:n}): {message}",
                category=category,
                count=count,
                message=message,
            )
        if self._plan.seeds:
            yield Message(
                "These parameters were None, and were seeded in the clone: {seeds}.",
                seeds=format_params(self._plan.seeds),
            )
        fit_specs = [search.fit_spec for search in self._plan.searches.values()]
        if replaced := {name: None for spec in fit_specs for name in spec.replaced}:
            yield Message(
                "These inner splits were replaced by ones that follow the groups or the time "
                "order: {params}.",
                params=", ".join(replaced),
            )
        if cross_fitted := {name: None for spec in fit_specs for name in spec.cross_fitted}:
            yield Message(
                "{params} must predict every training row, so it holds out consecutive periods "
                "within the training set. No reported score comes from those splits.",
                params=", ".join(cross_fitted),
            )
        if unreachable := {name: None for spec in fit_specs for name in spec.unreachable}:
            yield Message(
                "scikit-learn cannot pass the groups or the times to {params}. Those splits lie "
                "within the training sets, so they can weaken the model but not inflate its score.",
                params=", ".join(unreachable),
            )

    def _iter_score_notes(self) -> Iterator[Message]:
        n_undefined = int(np.isnan(_get_scores(self._outer, "search")).sum())
        if self._fold_scores.is_pooled:
            yield Message(
                "{metric} is undefined on some outer folds, so it was computed once on the "
                "predictions of all folds. Its interval comes from leaving out one fold at a time.",
                metric=self._metric,
            )
        elif n_undefined:
            yield Message("Outer folds left out for having no score: {count:n}.", count=n_undefined)
        is_comparable = self._plan.searches[self._final_name].is_tuned_for_scorer
        if self._final.best_score is not None and not is_comparable:
            yield Message(
                "The search was tuned for another metric, in which it claimed {score:sig4}.",
                score=self._final.best_score,
            )
        if len(ranking := self._ranking) > 1:
            yield Message(
                "The score is that of letting each training set choose between the searches, "
                "because the best one's own score has the luck of being picked."
            )
            if tied := [search.name for search in ranking if search.indistinguishable]:
                yield Message(
                    "These cannot be told from {best}: {others}.",
                    best=ranking[0].name,
                    others=", ".join(tied),
                )
        if self._metric.startswith("neg_"):
            yield Message("This loss has scikit-learn's minus, so nearer to zero is better.")
        if isinstance(self._plan.strategy, Ordered):
            yield Message("The interval holds only as long as the future resembles the past.")


def _build_verdict(over_dummy: Interval | None, over_default: Interval | None) -> Message:
    against_dummy = {
        1: Message("It beats a dummy, which ignores the columns."),
        0: Message("It cannot be told from a dummy, which ignores the columns."),
        -1: Message("It is worse than a dummy, which ignores the columns."),
    }[over_dummy.sign if over_dummy else 0]
    if over_default is None:
        return against_dummy if over_dummy else Message("No baseline could be scored.")
    tuning = {
        1: Message("Tuning helped: the search beats the untuned default."),
        0: Message(
            "There is no clear sign that tuning helped: the search cannot be told from the "
            "untuned default."
        ),
        -1: Message("Tuning hurt: the untuned default beats the search."),
    }[over_default.sign]
    return Message("{tuning} {dummy}", tuning=tuning, dummy=against_dummy) if over_dummy else tuning
