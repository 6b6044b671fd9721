"""Grows the trees of many candidates together, scanning each node that they share only once.

It reproduces scikit-learn bit for bit: float32 features, the threshold for equal values, the order
of operations in the Gini criterion, and the random order of features. That order only breaks ties,
and is all that has to be replayed for each candidate.

Loops are explicit, because array expressions take Numba several times as long to compile.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numba import njit, types
from numba.extending import intrinsic
from numpy.typing import NDArray

Array = NDArray[Any]
ROUNDINGS = (0, 1, 2)
"""A compiler may fuse the first or the second product of the score with its subtraction."""
_FEATURE_THRESHOLD = np.float32(1e-7)
_EPSILON = float(np.finfo(np.float64).eps)
MAX_DEPTH, MIN_SPLIT, MAX_FEATURES, LEAF_INDEX, SEED = range(5)
"""The columns of `trees`: `max_depth`, `min_samples_split`, `max_features`, the index of
`min_samples_leaf` among the distinct leaf sizes, and the state of the random generator."""
_UNSEEN, _SCANNED, _CONSTANT = range(3)
_VISIT, _LEAF = -1, -1
_Function = TypeVar("_Function")
_jit_internal: Callable[[_Function], _Function] = njit(
    error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True
)
_jit_cached: Callable[[_Function], _Function] = njit(error_model="numpy", cache=True, nogil=True)


def _generate_fma(_context: Any, a: Any, b: Any, c: Any) -> Any:
    return types.float64(a, b, c), lambda _target, builder, _types, values: builder.fma(*values)


_fma: Any = intrinsic(_generate_fma)


class TrainingData(NamedTuple):
    """The training set of one tree of each candidate."""

    X: Array
    """Shape (n_features, n_samples)."""
    y: Array
    weights: Array
    """The bootstrap count of each sample."""
    leaf_index_by_size: Array
    """By the size of the smaller child, the index of the largest leaf size that allows it."""
    rounding: int


class _NodeState(NamedTuple):
    """Buffers for the current node. The last three are indexed by feature and leaf size."""

    counts: Array
    left_counts: Array
    states: Array
    scores: Array
    positions: Array
    children: Array
    """Each child's weight and impurity."""


@_jit_internal
def _compute_gini(squares: float, weight: float) -> float:
    return 1.0 - squares / (weight * weight)


@_jit_internal
def _scan_feature(data: TrainingData, node: _NodeState, feature: int, samples: Array) -> None:
    """Find the best split position of `feature` for each leaf size; the first wins a tie."""
    X, y, weights, leaf_index_by_size, rounding = data
    counts, left_counts, states, scores, positions, children = node
    value, highest = X[feature, samples[0]], X[feature, samples[-1]]
    states[feature] = _CONSTANT if highest <= value + _FEATURE_THRESHOLD else _SCANNED
    if states[feature] == _CONSTANT:
        return
    # If most samples have the minimum, as in a one-hot feature, counting the others is faster.
    is_mostly_lowest = X[feature, samples[len(samples) // 2]] == value
    first = len(samples) if is_mostly_lowest else 0
    for label in range(len(counts)):
        left_counts[label] = counts[label] if is_mostly_lowest else 0
    while first:
        first -= 1
        left_counts[y[samples[first]]] -= weights[samples[first]]
        if X[feature, samples[first]] == value:
            break
    left = right = left_squares = right_squares = 0.0
    for label in range(len(counts)):
        right_count = counts[label] - left_counts[label]
        left, left_squares = (
            left + left_counts[label],
            left_squares + left_counts[label] * left_counts[label],
        )
        right, right_squares = right + right_count, right_squares + right_count * right_count
    for leaf_index in range(scores.shape[1]):
        scores[feature, leaf_index] = -np.inf
    for position in range(first + 1, len(samples)):
        label, weight = y[samples[position - 1]], float(weights[samples[position - 1]])
        left_squares += weight * (2 * left_counts[label] + weight)
        right_squares -= weight * (2 * (counts[label] - left_counts[label]) - weight)
        left_counts[label] += weight
        left, right = left + weight, right - weight
        previous, value = value, X[feature, samples[position]]
        if value <= previous + _FEATURE_THRESHOLD:
            continue
        smaller_size = position if position < len(samples) - position else len(samples) - position
        leaf_index = leaf_index_by_size[
            smaller_size if smaller_size < len(leaf_index_by_size) else len(leaf_index_by_size) - 1
        ]
        left_impurity, right_impurity = (
            _compute_gini(left_squares, left),
            _compute_gini(right_squares, right),
        )
        if rounding == 0:
            score = -right * right_impurity - left * left_impurity
        elif rounding == 1:
            score = _fma(-right, right_impurity, -(left * left_impurity))
        else:
            score = _fma(-left, left_impurity, -right * right_impurity)
        # A position that is valid for one leaf size is valid for all smaller ones.
        while leaf_index >= 0 and score > scores[feature, leaf_index]:
            scores[feature, leaf_index], positions[feature, leaf_index] = score, position
            children[feature, leaf_index, 0], children[feature, leaf_index, 1] = left, left_impurity
            children[feature, leaf_index, 2], children[feature, leaf_index, 3] = (
                right,
                right_impurity,
            )
            leaf_index -= 1
        if value == highest:
            break


@_jit_internal
def _select_feature(
    data: TrainingData,
    node: _NodeState,
    order: Array,
    start: int,
    end: int,
    tree: Array,
    features: Array,
    n_known_constants: int,
) -> tuple[int, int]:
    """Return the first best feature that `tree` visits, and its number of constant features.

    `features[0]` starts with the `n_known_constants` constant ones, which `features[1]` holds in
    the order of their discovery. Both persist from node to node.
    """
    best, best_score, seed = _LEAF, -np.inf, tree[SEED]
    n_unvisited, n_visited, n_drawn_constants, n_constants = (
        features.shape[1],
        0,
        0,
        n_known_constants,
    )
    while n_unvisited > n_constants and (
        n_visited < tree[MAX_FEATURES]
        or n_visited <= n_constants - n_known_constants + n_drawn_constants
    ):
        n_visited += 1
        seed = seed if seed else 1
        seed ^= (seed << 13) & 0xFFFFFFFF
        seed ^= seed >> 17
        seed ^= (seed << 5) & 0xFFFFFFFF
        index = n_drawn_constants + (seed & 0x7FFFFFFF) % (
            n_unvisited - (n_constants - n_known_constants) - n_drawn_constants
        )
        if index < n_known_constants:
            other = n_drawn_constants
            n_drawn_constants += 1
        else:
            index += n_constants - n_known_constants
            feature = features[0, index]
            if node.states[feature] == _UNSEEN:  # Scanned once for all trees.
                _scan_feature(data, node, feature, order[feature, start:end])
            if node.states[feature] == _CONSTANT:
                other = n_constants
                n_constants += 1
            else:
                n_unvisited -= 1
                other = n_unvisited
                if node.scores[feature, tree[LEAF_INDEX]] > best_score:
                    best, best_score = feature, node.scores[feature, tree[LEAF_INDEX]]
        features[0, index], features[0, other] = features[0, other], features[0, index]
    for index in range(n_constants):
        features[0, index] = features[1, index] = features[int(index < n_known_constants), index]
    tree[SEED] = seed
    return best, n_constants


@_jit_internal
def _copy_segment(orders: Array, start: int, end: int, top: int) -> Array:
    """Copy `orders[:, start:end]` to offset `top`, in a larger array if necessary."""
    resized = orders
    if top + end - start > orders.shape[1]:
        resized = np.empty((len(orders), top + top // 2 + end - start), np.int32)
        for row in range(len(orders)):
            for index in range(top):
                resized[row, index] = orders[row, index]
    for row in range(len(orders)):
        for index in range(start, end):
            resized[row, top + index - start] = resized[row, index]
    return resized


@_jit_internal
def _partition_samples(
    samples: Array, start: int, end: int, goes_left: Array, buffer: Array
) -> int:
    """Partition stably, so that no child sorts again, and without a branch to mispredict."""
    left, right = start, 0
    for index in range(start, end):
        row = samples[index]
        samples[left] = buffer[right] = row
        left += goes_left[row]
        right += 1 - goes_left[row]
    for index in range(right):
        samples[left + index] = buffer[index]
    return left


@_jit_internal
def _split_node(
    X: Array, order: Array, start: int, position: int, end: int, split_feature: int, buffer: Array
) -> None:
    for index in range(start, end):
        buffer[0, order[split_feature, index]] = index < position
    for feature in range(len(X)):
        # A constant feature stays constant in both children, in any order.
        if (
            X[feature, order[feature, end - 1]]
            > X[feature, order[feature, start]] + _FEATURE_THRESHOLD
        ):
            _partition_samples(order[feature], start, end, buffer[0], buffer[1])


@_jit_internal
def _reset_node(data: TrainingData, node: _NodeState, samples: Array) -> tuple[float, float]:
    """Reset `node` for `samples`, and return its weight and impurity."""
    weight = squares = 0.0
    for feature in range(len(node.states)):
        node.states[feature] = _UNSEEN
    for label in range(len(node.counts)):
        node.counts[label] = 0
    for row in samples:
        node.counts[data.y[row]] += data.weights[row]
    for class_weight in node.counts:
        weight, squares = weight + class_weight, squares + class_weight * class_weight
    return weight, _compute_gini(squares, weight)


@_jit_internal
def _group_equal_splits(active: Array, low: int, high: int, splits: Array) -> int:
    """Move the trees that split like the first to the front, and return their end index."""
    leader = active[low]
    for index in range(low, high):
        tree = active[index]
        if splits[tree, 0] == splits[leader, 0] and splits[tree, 1] == splits[leader, 1]:
            active[index], active[low] = active[low], tree
            low += 1
    return low


@_jit_cached
def grow_trees(
    data: TrainingData,
    order: Array,
    X_test: Array,
    trees: Array,
    active: Array,
    features: Array,
    totals: Array,
) -> None:
    """Add the predictions of the `active` trees to `totals`, indexed by tree, sample and class.

    `order` holds the samples sorted by each feature. A node is a segment of `order`, a segment of
    the test samples, and the segment of `active` that contains the node. If those trees split it
    differently, all groups but the last use a copy, so memory is proportional to one path.
    """
    X, (n_features, n_samples), (n_trees, n_test, n_classes) = data.X, order.shape, totals.shape
    n_leaf_sizes = data.leaf_index_by_size[-1] + 1
    node = _NodeState(
        np.empty(n_classes, np.float64),
        np.empty(n_classes, np.float64),
        np.empty(n_features, np.int32),
        np.empty((n_features, n_leaf_sizes), np.float64),
        np.empty((n_features, n_leaf_sizes), np.int32),
        np.empty((n_features, n_leaf_sizes, 4), np.float64),
    )
    splits, buffer = np.empty((n_trees, 2), np.int64), np.empty((2, X.shape[1] + n_test), np.int32)
    constants = np.empty(
        (n_samples + 1, n_trees), np.int64
    )  # By depth, on each tree's current path.
    test_indices = np.empty(n_test, np.int32)
    for row in range(n_test):
        test_indices[row] = row

    # A task with a position splits its node on `split_feature`; one with `_VISIT` evaluates it.
    tasks = [(0, n_samples, n_samples, 0, n_test, 0, len(active), 0, 0, _VISIT, 0)]
    while len(tasks):
        start, end, top, first, last, low, high, depth, split_feature, position, is_shared = (
            tasks.pop()
        )
        if position != _VISIT:
            lower, upper = (
                X[split_feature, order[split_feature, position - 1]],
                X[split_feature, order[split_feature, position]],
            )
            threshold = np.float64(lower) / 2 + np.float64(upper) / 2
            depth, has_children = depth + 1, False
            for index in range(low, high):
                has_children |= trees[active[index], MAX_DEPTH] > depth
            if has_children and is_shared:
                order = _copy_segment(order, start, end, top)
                start, position, end = top, top + position - start, top + end - start
                top = end
            if has_children:
                _split_node(X, order, start, position, end, split_feature, buffer)
            for index in range(first, last):  # Unordered, so they need no copy.
                buffer[0, test_indices[index]] = (
                    X_test[split_feature, test_indices[index]] <= threshold
                )
            middle = _partition_samples(test_indices, first, last, buffer[0], buffer[1])
            tasks.append(
                (position, end, top, middle, last, low, high, depth, split_feature, _VISIT, 0)
            )
            tasks.append(
                (start, position, top, first, middle, low, high, depth, split_feature, _VISIT, 0)
            )
            continue

        weight, impurity = _reset_node(data, node, order[split_feature, start:end])
        for tree_index in active[low:high]:
            tree, best = trees[tree_index], _LEAF
            if depth < tree[MAX_DEPTH] and end - start >= tree[MIN_SPLIT] and impurity > _EPSILON:
                n_known_constants = constants[depth - 1, tree_index] if depth else 0
                best, n_known_constants = _select_feature(
                    data, node, order, start, end, tree, features[tree_index], n_known_constants
                )
                constants[depth, tree_index] = n_known_constants
            if best != _LEAF:
                child = node.children[best, tree[LEAF_INDEX]]
                gain = impurity - child[2] / weight * child[3] - child[0] / weight * child[1]
                best = _LEAF if weight / X.shape[1] * gain + _EPSILON < 0 else best
            splits[tree_index, 0] = best
            splits[tree_index, 1] = (
                0 if best == _LEAF else start + node.positions[best, tree[LEAF_INDEX]]
            )
            if best == _LEAF:
                for label in range(n_classes):
                    for row in test_indices[first:last]:
                        totals[tree_index, row, label] += node.counts[label] / weight

        is_shared = 0
        while low < high:
            group, low = low, _group_equal_splits(active, low, high, splits)
            split_feature, position = splits[active[group], 0], splits[active[group], 1]
            if split_feature != _LEAF:
                tasks.append(
                    (
                        start,
                        end,
                        top,
                        first,
                        last,
                        group,
                        low,
                        depth,
                        split_feature,
                        position,
                        is_shared,
                    )
                )
                is_shared = 1
