"""The plain scikit-learn scripts that print the pages' numbers, from `export/templates/scripts`."""

from typing import Any

import pandas as pd

from honest_tuning.classroom.standings import RoundResults
from honest_tuning.dashboard.views.luck import CalculatorInput
from honest_tuning.data.builtin import N_INFORMATIVE_FEATURES
from honest_tuning.data.preparation.table import build_prepared_frame
from honest_tuning.data.script_inputs import describe_csv, describe_dataset
from honest_tuning.experiments import honest
from honest_tuning.experiments.intervals import N_CV_REPEATS, CoverageSimulation
from honest_tuning.experiments.luck import SelectionSimulation
from honest_tuning.experiments.remedies import N_FRESH_SAMPLES, BiasSimulation, Simulation
from honest_tuning.experiments.search import CandidateIndices
from honest_tuning.experiments.splits import DEFAULT_N_SPLITS, list_subsample_sizes
from honest_tuning.export.rendering import render_script
from honest_tuning.export.source import SourceWriter, VariableName
from honest_tuning.model_selection.audit.result import AuditResult
from honest_tuning.model_selection.model_spec import MODEL_PREFIX
from honest_tuning.model_selection.score_table import ExperimentConfig
from honest_tuning.model_selection.split_specs import Holdout
from honest_tuning.model_selection.split_strategies import N_TIME_BLOCKS, TEST_SIZE, Shuffled

FOLD_SCORES_FILE = "audit.csv"


def build_lesson_context(config: ExperimentConfig, *, is_tuned: bool = True) -> dict[str, Any]:
    """Return the context of the shared templates `lesson`, `grid_search` and `bootstrap`.

    Without `is_tuned`, it has the seed experiment's untuned model and unstratified split.
    """
    dataset, strategy = config.dataset, config.strategy
    spec = config.model_spec if is_tuned else config.model_spec.untuned
    has_preprocessor = spec.make_preprocessor(dataset) != "passthrough"
    writer, seed = SourceWriter(), VariableName("seed")
    objects = {"model": spec.make_pipeline(dataset) if has_preprocessor else spec.estimator}
    if is_tuned:
        objects["kfold_splitter"] = strategy.make_kfold(dataset, seed)
    if not isinstance(strategy, Shuffled):  # Otherwise the script calls `train_test_split`.
        objects["holdout_splitter"] = strategy.make_holdout(seed, stratify=is_tuned)
    expressions = {name: writer.write_trusted_value(value) for name, value in objects.items()}
    if not config.metric.needs_scores:
        response_method = "predict"
    elif hasattr(spec.estimator, "decision_function"):
        response_method = "decision_function"
    else:
        response_method = "predict_proba"
    return {
        **expressions,
        **writer.describe_requirements(),
        "dataset": describe_dataset(dataset, build_prepared_frame(dataset)),
        "pos_label": dataset.positive_index,
        "metric": config.metric.key,
        "response_method": response_method,
        "hyperparameters": {param.name: list(param.values) for param in spec.hyperparameters},
        "param_prefix": MODEL_PREFIX if has_preprocessor else "",
        "tie_rule": config.ties,
        "stratify": is_tuned,
        "test_size": TEST_SIZE,
        "n_time_blocks": N_TIME_BLOCKS,
    }


def _build_simulation_context(simulation: Simulation[Any], n_trials: int) -> dict[str, Any]:
    context = build_lesson_context(simulation.make_config(0))
    context["dataset"] |= {"signal": simulation.signal, "n_informative": N_INFORMATIVE_FEATURES}
    return context | {"n_trials": n_trials, "n_fresh_samples": N_FRESH_SAMPLES}


def generate_nested_cv_script(config: ExperimentConfig) -> str:
    return render_script(
        "nested_cv",
        **build_lesson_context(config),
        effective_size=honest.estimate_nested_effective_size(config),
        n_resamples=honest.N_BBC_RESAMPLES,
    )


def generate_single_test_script(config: ExperimentConfig, seed: int) -> str:
    return render_script(
        "single_test",
        **build_lesson_context(config),
        seed=seed,
        effective_size=honest.estimate_holdout_effective_size(config, Holdout(seed)),
        n_resamples=honest.N_HOLDOUT_RESAMPLES,
    )


def generate_intervals_page_script(simulation: CoverageSimulation, n_trials: int) -> str:
    context = _build_simulation_context(simulation, n_trials)
    return render_script("interval_coverage", **context, n_repeats=N_CV_REPEATS)


def generate_remedies_page_script(simulation: BiasSimulation, n_trials: int) -> str:
    context = _build_simulation_context(simulation, n_trials)
    return render_script("remedies", **context, n_resamples=honest.N_BBC_RESAMPLES)


def generate_search_page_script(
    config: ExperimentConfig,
    seed: int,
    budget: int,
    n_draws: int,
    draw_number: int,
    grid_indices: CandidateIndices | None,
) -> str:
    """Return the script for the grid of `grid_indices`, or else for the 1-based `draw_number`."""
    subgrid = None
    if grid_indices is not None:
        candidates = [config.model_spec.candidate_params[index] for index in grid_indices]
        subgrid = {name: sorted({params[name] for params in candidates}) for name in candidates[0]}
    return render_script(
        "search",
        **build_lesson_context(config),
        seed=seed,
        budget=budget,
        n_draws=n_draws,
        draw_index=draw_number - 1,
        subgrid=subgrid,
    )


def generate_luck_page_script(
    simulation: SelectionSimulation,
    n_candidates: int,
    seed: int,
    calculator_input: CalculatorInput | None,
) -> str:
    calculator = calculator_input and {
        "n_candidates": calculator_input.n_candidates,
        "n_samples": calculator_input.n_samples,
        "best_score": calculator_input.best_score,
        "baseline": calculator_input.baseline,
    }
    return render_script(
        "luck",
        n_candidates=n_candidates,
        n_samples=simulation.n_samples,
        seed=seed,
        accuracy_mean=simulation.mean_accuracy,
        accuracy_std=simulation.accuracy_std,
        shared_fraction=simulation.shared_fraction,
        calculator=calculator,
    )


def generate_seeds_page_script(config: ExperimentConfig, n_tried: int) -> str:
    return render_script("seeds", **build_lesson_context(config, is_tuned=False), n_tried=n_tried)


def generate_splits_page_script(config: ExperimentConfig, n_splits: int) -> str:
    context = build_lesson_context(config)
    return render_script(
        "splits", **context, n_splits=n_splits, train_sizes=list_subsample_sizes(config)
    )


def generate_round_script(config: ExperimentConfig, results: RoundResults) -> str:
    return render_script(
        "round",
        **build_lesson_context(config),
        seed=results.scores.seed,
        choice_indices=[entry.candidate_index for entry in results.student_results],
        tried_indices=results.tried_indices,
        n_splits=DEFAULT_N_SPLITS,
    )


def build_score_table(result: AuditResult) -> pd.DataFrame:
    """Return the audit script's input, in the layout of `cv_results_` with the best row first."""
    indices, sign = result.ranking["row"].to_numpy(), result.direction.stored_sign
    folds = enumerate(sign * result.results.fold_scores[indices].T)
    columns = {f"split{fold}_test_score": scores for fold, scores in folds}
    return pd.DataFrame({**columns, "mean_test_score": sign * result.results.mean_scores[indices]})


def generate_audit_page_script(result: AuditResult, budget: int, number_format: str) -> str:
    return render_script(
        "audit",
        csv=describe_csv(FOLD_SCORES_FILE, build_score_table(result), "_test_score$"),
        sign=-1 if result.lower_is_better else 1,
        budget=budget,
        has_correction=result.corrected is not None,
        test_train_ratio=result.test_train_ratio,
        number_format=number_format,
    )
