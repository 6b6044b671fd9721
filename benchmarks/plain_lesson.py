"""The experiments of `study` in plain scikit-learn. Usage: `plain_lesson.py [N_JOBS]`."""

import json
import sys

import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_score, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

N_JOBS = int(sys.argv[1]) if len(sys.argv) > 1 else None
PARAM_GRID = {
    "max_depth": [1, 2, 3, 4, 5, 6, 7, 8, 10, 12],
    "min_samples_leaf": [1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48],
}
X, y = load_breast_cancer(return_X_y=True)
X = X[:, :10]


def make_cv(seed):
    return StratifiedKFold(5, shuffle=True, random_state=seed)


def make_search(seed):
    return GridSearchCV(
        DecisionTreeClassifier(random_state=0), PARAM_GRID, cv=make_cv(seed), n_jobs=N_JOBS
    )


def score_tuned_model(seed):
    X_train, X_test, y_train, y_test = train_test_split(
        X, y, test_size=0.3, stratify=y, random_state=seed
    )
    search = make_search(seed).fit(X_train, y_train)
    return search.best_score_, search.score(X_test, y_test)


def score_untuned_model(seed):
    X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.3, random_state=seed)
    model = make_pipeline(StandardScaler(), LogisticRegression())
    return model.fit(X_train, y_train).score(X_test, y_test)


mean_validation, mean_test = np.mean([score_tuned_model(seed) for seed in range(50)], axis=0)
seed_scores = np.array([score_untuned_model(seed) for seed in range(200)])
result = {
    "splits": {"validation": mean_validation, "test": mean_test},
    "nested": {
        "flat": make_search(0).fit(X, y).best_score_,
        "nested": cross_val_score(make_search(1), X, y, cv=make_cv(0)).mean(),
    },
    "seeds": {
        "mean": seed_scores.mean(),
        "best_of_20": seed_scores.reshape(10, 20).max(axis=1).mean(),
    },
}
print(json.dumps(result))
