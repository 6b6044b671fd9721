"""The named models. To add one, declare a `ModelSpec` here."""

from dataclasses import replace
from functools import cache

from sklearn.compose import TransformedTargetRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
lazy from sklearn import ensemble

from honest_tuning.errors import get_option
from honest_tuning.i18n import Message
from honest_tuning.model_selection.model_spec import Hyperparameter, ModelSpec

TREE = ModelSpec(
    key="tree",
    name=Message("Decision tree"),
    estimator=DecisionTreeClassifier(random_state=0),
    hyperparameters=(
        Hyperparameter(
            "max_depth",
            Message("how many questions in a row the tree may ask"),
            (1, 2, 3, 4, 5, 6, 7, 8, 10, 12),
        ),
        Hyperparameter(
            "min_samples_leaf",
            Message("how many rows each of its answers must rest on"),
            (48, 32, 24, 16, 12, 8, 6, 4, 3, 2, 1),
        ),
    ),
    needs_scaling=False,
    runtime_exponent=1.15,
    timing_samples=4_000,
    # A stable model, so that what the seed changes is the split and little else.
    seed_model=ModelSpec("steady logistic", Message("Logistic regression"), LogisticRegression()),
)

KNN = ModelSpec(
    key="knn",
    name=Message("k-nearest neighbours"),
    estimator=KNeighborsClassifier(),
    hyperparameters=(
        Hyperparameter(
            "n_neighbors",
            Message("how many similar rows get a vote"),
            (25, 19, 15, 11, 9, 7, 5, 3, 2, 1),
        ),
        Hyperparameter(
            "weights", Message("whether closer rows count for more"), ("uniform", "distance")
        ),
    ),
    min_samples=50,
    min_training_samples=25,
    runtime_exponent=1.6,
)

LOGISTIC = ModelSpec(
    key="logistic",
    name=Message("Logistic regression"),
    estimator=LogisticRegression(max_iter=1_000),
    hyperparameters=(
        Hyperparameter(
            "alpha",
            Message("how strongly large coefficients are penalised"),
            (1_000, 300, 100, 30, 10, 3, 1, 0.3, 0.1),
        ),
        Hyperparameter(
            "l1_ratio",
            Message("whether the penalty drops columns (1) or only shrinks them (0)"),
            (1, 0),
        ),
    ),
)

SVM = ModelSpec(
    key="svm",
    name=Message("Support vector machine"),
    estimator=SVC(),
    runtime_exponent=2.0,
    hyperparameters=(
        Hyperparameter(
            "C",
            Message("how hard the model tries to get every training row right"),
            (0.1, 0.3, 1, 3, 10, 30, 100),
        ),
        Hyperparameter(
            "gamma",
            Message("how sharply its boundary may bend"),
            (0.001, 0.003, 0.01, 0.03, 0.1, 0.3),
        ),
    ),
)

LESSON_MODELS = {spec.key: spec for spec in (TREE, KNN, LOGISTIC, SVM)}
MODEL_NAMES = (*LESSON_MODELS, "forest", "boosting")


@cache
def get_model_spec(key: str, n_classes: int) -> ModelSpec:
    """Return the named model for `n_classes` classes, or for regression if that is 0."""
    get_option("model", key, dict.fromkeys(MODEL_NAMES))
    if key not in LESSON_MODELS:
        return _make_ensemble_spec(key, is_classifier=bool(n_classes))
    spec = LESSON_MODELS[key]
    if not n_classes:
        return _make_regression_spec(spec)
    if spec is LOGISTIC and n_classes > 2:
        # The solver for an L1 penalty needs memory quadratic in n_features × n_classes.
        return replace(spec, hyperparameters=spec.hyperparameters[:1])
    return spec


def _make_regression_spec(spec: ModelSpec) -> ModelSpec:
    if spec is LOGISTIC:
        values = (1_000, 300, 100, 30, 10, 3, 1, 0.1, 0.01)
        alpha = replace(spec.hyperparameters[0], values=values)
        return ModelSpec(spec.key, Message("Ridge regression"), Ridge(), (alpha,))
    if spec is SVM:  # `epsilon` is absolute, so the target needs a known scale.
        regressor = TransformedTargetRegressor(SVR(), transformer=StandardScaler())
        params = (replace(param, name=f"regressor__{param.name}") for param in spec.hyperparameters)
        return replace(spec, estimator=regressor, hyperparameters=tuple(params))
    regressor = DecisionTreeRegressor(random_state=0) if spec is TREE else KNeighborsRegressor()
    return replace(spec, estimator=regressor, timing_samples=ModelSpec.timing_samples)


def _make_ensemble_spec(key: str, *, is_classifier: bool) -> ModelSpec:
    max_depth, min_samples_leaf = TREE.hyperparameters
    if key == "forest":
        name, class_prefix = Message("Random forest"), "RandomForest"
        description = Message("the share of the columns that each question may choose from")
        hyperparameters = (
            Hyperparameter("max_features", description, (0.3, 0.7)),
            replace(min_samples_leaf, values=(10, 3, 1)),
        )
    else:
        name, class_prefix = Message("Gradient boosting"), "HistGradientBoosting"
        description = Message("how much each further tree corrects")
        hyperparameters = (
            replace(max_depth, values=(2, 5)),
            Hyperparameter("learning_rate", description, (0.03, 0.1, 0.3)),
        )
    class_name = class_prefix + ("Classifier" if is_classifier else "Regressor")
    estimator = getattr(ensemble, class_name)(random_state=0)
    return ModelSpec(
        key, name, estimator, hyperparameters, needs_scaling=False, runtime_exponent=1.15
    )
