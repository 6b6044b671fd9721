"""The result of `evaluate` and `compare`."""

import re
import textwrap
import warnings
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import sklearn
from sklearn.pipeline import Pipeline

from honest_tuning.export.files import StrPath, write_directory, write_report
from honest_tuning.i18n import Message, _, format_number
from honest_tuning.model_selection.estimators import clone_with_params, find_search, get_final_step
from honest_tuning.model_selection.evaluation.plan import NestedCVPlan
from honest_tuning.model_selection.evaluation.search import Search, SearchOutcome
from honest_tuning.model_selection.intervals import Interval, ScoreInterval
from honest_tuning.model_selection.predictors import Params, copy_data
from honest_tuning.model_selection.split_strategies import CVSplits
from honest_tuning.results import Result, format_params
lazy from honest_tuning.data.preparation.table import make_encoder
lazy from honest_tuning.model_selection.evaluation.report import render_report, render_summary
lazy from honest_tuning.model_selection.evaluation.script import generate_script_files

REPORT_FILE, SCRIPT_FILE = "report.html", "evaluate.py"
_MAX_LISTED_FEATURES = 100


@dataclass(frozen=True)
class RankedSearch:
    """One search's own result in a comparison.

    The first one's score is optimistic, because it was selected for being the best.

    Attributes
    ----------
    name : str
        The search's key in the dictionary that was passed to `compare`.
    score, low, high : float
        Its mean outer score with the 95% confidence limits.
    fold_scores : list of float
        Its score on each outer split.
    behind : Interval or None
        The best search's lead over it, paired by fold; ``None`` for the best search.
    indistinguishable : bool
        Whether `behind` contains zero.
    chosen : int
        The number of outer splits in which it had the best inner score.
    """

    name: str
    score: float
    low: float
    high: float
    fold_scores: list[float]
    behind: Interval | None
    indistinguishable: bool
    chosen: int


@dataclass(frozen=True, repr=False)
class EvaluationResult(Result):
    """The score to report, with its interval, baselines, predictions and final model.

    Scores have scikit-learn's sign: a loss is negative, and higher is always better.

    Attributes
    ----------
    task : {"binary", "multiclass", "regression"}
    metric : str
        The name of the scorer.
    scheme : {"shuffled", "grouped", "ordered"}
        How the rows were split.
    why : Message
        The reason for `scheme`. ``str()`` gives the text of a message.
    score, low, high : float
        The mean of `fold_scores` with its 95% confidence limits.
    fold_scores : list of float
        The scores of ``cross_val_score`` on `splits`; NaN where the metric is undefined.
    pooled : bool
        Whether `score` was computed once on the predictions of all folds, because the metric is
        undefined on some of them.
    claimed : float or None
        The search's own ``best_score_`` on all rows, if that is in the same metric.
    shuffled : float or None
        The score with shuffled folds, if the rows were grouped or ordered.
    baselines : dict of str to float or None
        The scores of a ``"dummy"`` and of the untuned ``"default"`` on the same splits.
    gains : dict of str to Interval or None
        The improvement over each baseline, paired by fold.
    verdict : Message
        What `gains` show.
    search : str
        The name of the search that produced `model`.
    shipped : dict
        The hyperparameters that this search selected on all rows.
    wins : dict of str to int
        By candidate, the number of outer splits that selected it.
    fits : int
        The number of inner fits.
    failed : dict of str to int
        By candidate, the number of inner fits without a score.
    warnings : dict of str to int
        By category, the number of warnings during the fits.
    seeds : dict of str to int
        The ``random_state`` parameters that were ``None``, and the values that they were given.
    ranking : list of RankedSearch
        Each search's own result, best first.
    rows : int
        The number of rows that were used.
    features : tuple of str
        The columns that were used.
    left_out : dict of str to Message
        The excluded columns, each with the reason.
    positive : str or None
        The positive class of a binary task.
    notes : tuple of Message
        Whatever else qualifies the score.
    predictions : pandas.DataFrame
        Out-of-fold predictions: ``row`` (the position in the caller's `X`), ``actual``,
        ``predicted``, ``probability_<class>`` and ``split``. A row appears once in each repeat.
    """

    task: str
    metric: str
    scheme: str
    why: Message
    score: float
    low: float
    high: float
    fold_scores: list[float]
    pooled: bool
    claimed: float | None
    shuffled: float | None
    baselines: dict[str, float | None]
    gains: dict[str, Interval | None]
    verdict: Message
    search: str
    shipped: Params
    wins: dict[str, int]
    fits: int
    failed: dict[str, int]
    warnings: dict[str, int]
    seeds: dict[str, int]
    ranking: list[RankedSearch]
    rows: int
    features: tuple[str, ...]
    left_out: dict[str, Message]
    positive: str | None
    notes: tuple[Message, ...]
    predictions: pd.DataFrame = field(repr=False)
    plan: NestedCVPlan = field(repr=False)
    final_outcome: SearchOutcome = field(repr=False)
    interval: ScoreInterval = field(repr=False)

    @cached_property
    def model(self) -> Any:
        """The search fitted on all rows; for a named model, the selected pipeline.

        It takes the columns in `features`. If the search's candidates shared work, it is fitted at
        the first access.
        """
        search = self.plan.searches[self.search]
        if self.final_outcome.model is not None and search.model_spec is None:
            return self.final_outcome.model
        with (
            sklearn.config_context(**search.sklearn_config),
            warnings.catch_warnings(action="ignore"),  # `notes` has already counted them.
        ):
            if search.model_spec is None:
                return search.fit_model(np.arange(search.dataset.n_samples))
            return self._fit_named_model(search)

    def _fit_named_model(self, search: Search) -> Any:
        """Return the selected pipeline, which takes the original columns and predicts labels."""
        assert search.untuned is not None
        prepared, dataset = self.plan.prepared, search.dataset
        y = np.array(prepared.classes)[dataset.y] if prepared.classes else dataset.y
        model = clone_with_params(search.untuned.estimator, self.final_outcome.best_params)
        model.fit(copy_data(dataset.X), y, **search.untuned.fit_params)
        if prepared.raw_features is not None:
            model = Pipeline([("encode", make_encoder(prepared)), *model.steps])
        return model.set_output(transform="default")

    @property
    def splits(self) -> CVSplits:
        """The outer (train, test) splits, as positions in the caller's `X`."""
        indices = self.plan.prepared.get_input_indices()
        return [(indices[train], indices[test]) for train, test in self.plan.splits]

    @property
    def is_proportion(self) -> bool:
        """Whether scores are shown as percentages."""
        return bool(re.search("accuracy|f1|precision|recall|auc|jaccard", self.metric))

    def format_score(self, score: float | None) -> str:
        """Return `score` as a percentage or with four significant digits, to suit the metric."""
        return format_number(score, "pct" if self.is_proportion else "sig4")

    @property
    def headline(self) -> str:
        """The metric, the score and the interval in one line."""
        values = {name: self.format_score(getattr(self, name)) for name in ("score", "low", "high")}
        return _("{metric} {score} (95% interval {low} to {high})", metric=self.metric, **values)

    @property
    def reference_scores(self) -> dict[str, float]:
        """The claimed, shuffled and baseline scores that exist, by their labels."""
        scores = {
            _("The search claimed"): self.claimed,
            _("With shuffled rows"): self.shuffled,
            _("Untuned default"): self.baselines["default"],
            _("Dummy"): self.baselines["dummy"],
        }
        return {label: score for label, score in scores.items() if score is not None}

    @property
    def methods(self) -> str:
        """A paragraph for the methods section of a paper."""
        searches, baselines = self.plan.searches.values(), self.baselines
        is_tuned = any(search.untuned is not None for search in searches)
        sentences = [
            _(
                "We evaluated {models} on {rows:n} rows and {columns:n} columns with scikit-learn "
                "{version}, using {outer}.",
                models=", ".join(map(_describe_search, searches)),
                rows=self.rows,
                columns=len(self.features),
                version=sklearn.__version__,
                outer=self._describe_outer_splits(),
            ),
            _(
                "Every choice of model and hyperparameters was repeated within each training set "
                "(nested cross-validation)."
            )
            * (is_tuned or len(self.ranking) > 1),
            _(
                "The metric was computed on the pooled out-of-fold predictions, with jackknife "
                "pseudo-values in place of fold scores."
            )
            * self.pooled,
            _(
                "The result was {headline}, by the corrected t interval of Nadeau and Bengio "
                "(2003), widened where the fold scores hardly vary.",
                headline=self.headline,
            ),
            _(
                "A dummy model scored {score} on the same splits.",
                score=self.format_score(baselines["dummy"]),
            )
            * (baselines["dummy"] is not None),
            _("The untuned model scored {score}.", score=self.format_score(baselines["default"]))
            * (baselines["default"] is not None),
            _(
                "The final model was fitted on all rows, with {setting}.",
                setting=f"{self.search}: " * (len(self.ranking) > 1) + format_params(self.shipped),
            )
            * bool(self.shipped),
        ]
        return " ".join(filter(None, sentences))

    def _describe_outer_splits(self) -> str:
        n_splits, n_repeats = len(self.fold_scores), len(self.plan.splitters or ())
        if not n_repeats:
            return _("{count:n} given splits", count=n_splits)
        if self.scheme == "ordered":
            return _(
                "{folds:n} folds in order of time, each trained on earlier rows", folds=n_splits
            )
        counts = {"repeats": n_repeats, "folds": round(n_splits / n_repeats)}
        if self.scheme == "grouped":
            return _("{repeats:n} × {folds:n} folds that keep related rows together", **counts)
        if not getattr((self.plan.splitters or [None])[0], "shuffle", False):
            return _("{folds:n} unshuffled folds", folds=n_splits)
        return _("{repeats:n} × {folds:n} shuffled folds", **counts)

    @property
    def script(self) -> str:
        """Plain scikit-learn that prints the same numbers. `save` writes it with its input."""
        return generate_script_files(self, with_inputs=False)[SCRIPT_FILE].decode()

    def to_dict(self) -> dict[str, Any]:
        """Return the attributes, except `predictions`, and `methods` as JSON types."""
        return super().to_dict() | {"methods": self.methods}

    def to_html(self, path: StrPath | None = None) -> str:
        """Render a report that needs no network.

        Parameters
        ----------
        path : str or path-like, optional
            A file to write it to, atomically. Only an earlier report is ever replaced.

        Returns
        -------
        html : str
        """
        html = render_report(self)
        if path is not None:
            write_report(path, html, self.plan.prepared.input_path)
        return html

    def save(self, folder: StrPath) -> None:
        """Write ``report.html``, and ``evaluate.py`` with the file that it reads.

        Parameters
        ----------
        folder : str or path-like
            The output directory, which is created if necessary. Only files that the lab wrote,
            and that have not been edited since, are ever replaced.
        """
        files = {REPORT_FILE: self.to_html().encode()} | generate_script_files(self)
        write_directory(folder, files, self.plan.prepared.input_path)

    def _repr_html_(self) -> str:
        return render_summary(self)

    def __str__(self) -> str:
        lines = [f"Report this: {self.headline}", ""]
        for label, score in self.reference_scores.items():
            lines.append(f"  {label:<22}{self.format_score(score)}")
        if len(self.ranking) > 1:
            lines += ["", "On their own, best first:"]
            for ranked in self.ranking:
                value, low, high = map(self.format_score, (ranked.score, ranked.low, ranked.high))
                remark = ", cannot be told from the best" * ranked.indistinguishable
                lines.append(f"  {ranked.name:<22}{value} ({low} to {high}){remark}")
        excluded = "; ".join(f"{name} ({reason})" for name, reason in self.left_out.items())
        spec = self.plan.searches[self.search].model_spec
        params = f" with {format_params(self.shipped)}" * bool(self.shipped)
        features = self.features[:_MAX_LISTED_FEATURES]
        paragraphs = [
            self.verdict,
            f"Ship {spec.name if spec else self.search}{params}.",
            f"Splits are {self.scheme}. {self.why}",
            f"Columns used: {', '.join(features)}{', …' * (features != self.features)}.",
            *[f"Left out: {excluded}."] * bool(excluded),
            f"Methods: {self.methods}",
            *(f"Note: {note}" for note in self.notes),
        ]
        return "\n".join([*lines, *(f"\n{textwrap.fill(str(text), 88)}" for text in paragraphs)])


def _describe_search(search: Search) -> str:
    if (spec := search.model_spec) is None:
        name = type(get_final_step((search.untuned or search.fit_spec).estimator)[1]).__name__
        tuner = find_search(search.fit_spec.estimator)
        return name if tuner is None else f"{name} ({type(tuner).__name__})"
    cv = search.fit_spec.inner_splitters.get("cv", search.fit_spec.estimator.cv)
    n_splits = getattr(cv, "n_splits", None)
    return _(
        "{model} (a grid of {count:n} settings of {names}, by {inner})",
        inner=_("{folds:n} inner folds", folds=n_splits) if n_splits else type(cv).__name__,
        model=type(getattr(spec.estimator, "regressor", spec.estimator)).__name__,
        count=len(spec.candidate_params),
        names=", ".join(param.name for param in spec.hyperparameters),
    )
