"""Fits the shipped weights: python benchmarks/labelling_fit.py DATA

DATA/traces/calls fits the trees and the linear part, which are averaged. The accepted writes of the agents in
DATA/steps fit the few weights for a write in the middle of a task. Base rates are fitted apart, to keep them out of the
scores.
"""

import json
import sys
from collections import Counter
from pathlib import Path

import numpy as np
from labelling_data import ACCEPTED_WRITES, Bag, Corpus, load_agents, load_corpus
from scipy.optimize import minimize
from scipy.special import expit, log_expit, logit
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeRegressor

from flywheel.detectors.checks import CERTAIN, CHECKS, prior_weight
from flywheel.detectors.model import WEIGHTS, Model, leaf_of, matrix_of, with_checks
from flywheel.labelling.adaptation import ridge_logistic

TREES = 300
DEPTH = 5
LEARNING_RATE = 0.08
LEAF_PRIOR = 8.0
SLOPE_PRIOR = 50.0
LINEAR_SHARE = 0.4
ONGOING_PRIOR = 6.0
PRIOR = 4.0  # the precision of the normal prior on each weight
EVENNESS = 0.5  # how far to discount this data's mix of classes, which other traffic will not share
NEVER = 1e9  # the threshold of a node that does not split

CREDIT = (
    "Fitted on BFCL v3 questions and model outputs (Gorilla project and the fork aaronwu901225main/gorilla, "
    "Apache-2.0), and on conversations from tau-bench, tau2-bench (Sierra Research, MIT), AgentRx (Microsoft, MIT) "
    "and WorkBench (olly-styles/WorkBench, MIT). The verdicts follow from those benchmarks' own expected calls. "
    "No text of theirs is in this file."
)

# Where the direction is known, the trees may not learn the opposite from a quirk of the data.
RAISES_RISK = """sourceless_required sourceless_optional sourceless_date empty_required omitted_but_named
    unused_numbers unused_names better_tool sentence_unserved uncalled_fit reply_is_code rival_named reworded_names
    meaning_missed meaning_unlike_tool""".split()
LOWERS_RISK = """grounded_share least_required mean_required least_optional least_name name_asked_for object_asked_for
    purpose_asked_for request_covered request_described tool_fit sentence_fit word_fit parameters_named title_fit
    purpose_fit meaning_covered needs_fit needs_least_fit""".split()
ONGOING = """several_writes write_size writes_sourceless writes_unread writes_on_condition writes_unproposed
    after_empty_look_up other_call_failed never_refused""".split()
CHECK_PRIORS = {f"check {name}": check.weight for name, check in CHECKS.items() if check.weight and name not in CERTAIN}


def fit(calls: Corpus, agent_steps: list[Bag]) -> Model:
    bags = [bag for bag in calls.bags if bag.steps[0].signals["is_fresh"]]
    typical = typical_signals([bag.steps[0].signals for bag in bags if not bag.is_bad])
    matrix = matrix_of([bag.steps[0].signals for bag in bags], typical)
    directions = [(name in RAISES_RISK) - (name in LOWERS_RISK) for name in typical]
    (features, thresholds, leaves), by_trees = fit_trees(bags, matrix, directions)
    caps = np.quantile(matrix.astype(float), 0.998, axis=0).round(3)
    slopes, constant, by_line = fit_line(bags, np.minimum(matrix, caps))
    checks = LINEAR_SHARE * by_line + (1 - LINEAR_SHARE) * by_trees
    return Model(
        typical=typical,
        features=features,
        thresholds=thresholds,
        leaves=((1 - LINEAR_SHARE) * leaves).round(4),
        slopes=(LINEAR_SHARE * slopes).round(4).tolist(),
        caps=caps.tolist(),
        fresh=named([*CHECK_PRIORS, "constant"], np.append(checks.clip(0), LINEAR_SHARE * constant)),
        ongoing=fit_ongoing(agent_steps),
        classes=fit_classes(bags, matrix, typical),
    )


def scores_of(model, steps):
    return model.scores([step.signals for step in steps], [step.checks for step in steps])


def columns(steps, names):
    rows = [with_checks(step.signals, step.checks) for step in steps]
    return matrix_of(rows, dict.fromkeys(names, 0)).astype(float)


def typical_signals(sound):
    names = sorted({name for signals in sound for name in signals})
    return {name: round(float(np.median([float(s[name]) for s in sound if name in s])), 3) for name in names}


def named(names, weights, digits=2):
    return dict(zip(names, weights.round(digits).tolist(), strict=True))


def starting_logits(steps, is_bad):
    """The base odds among calls, and the checks that need no fitting."""
    certain = columns(steps, [f"check {name}" for name in CERTAIN]) @ [CHECKS[name].weight for name in CERTAIN]
    return logit(is_bad[[bool(step.step.calls) for step in steps]].mean()) + certain


def fit_line(bags, matrix):
    """Ridge logistic regression: the signals' slopes, a constant and the checks' weights."""
    steps, is_bad = [bag.steps[0] for bag in bags], np.array([bag.is_bad for bag in bags])
    mean, spread, count = matrix.mean(axis=0), matrix.std(axis=0) + 0.1, matrix.shape[1]
    design = np.column_stack([(matrix - mean) / spread, np.ones(len(steps)), columns(steps, CHECK_PRIORS)])
    prior = np.array([0] * (count + 1) + list(CHECK_PRIORS.values()))
    ridge = np.array([SLOPE_PRIOR] * count + [0.01] + [PRIOR] * len(CHECK_PRIORS))
    weights = ridge_logistic(design, is_bad, starting_logits(steps, is_bad) + design @ prior, ridge) + prior
    slopes = weights[:count] / spread
    return slopes, weights[count] - slopes @ mean, weights[count + 1 :]


def fit_trees(bags, matrix, directions):
    """Gradient boosting, with a damped Newton step on the checks' weights before each tree."""
    steps, is_bad = [bag.steps[0] for bag in bags], np.array([bag.is_bad for bag in bags])
    groups = np.unique([bag.group for bag in bags], return_inverse=True)[1]
    raised, prior = columns(steps, CHECK_PRIORS), np.array(list(CHECK_PRIORS.values()), float)
    weights, looks = prior.copy(), starting_logits(steps, is_bad)
    random, trees = np.random.default_rng(0), []
    for _ in range(TREES):
        p = expit(looks + raised @ weights)
        change = (raised.T @ (is_bad - p) - PRIOR * (weights - prior)) / (raised.T @ (p * (1 - p)) + PRIOR)
        weights = np.maximum(weights + 0.3 * change.clip(-1, 1), 0)
        p = expit(looks + raised @ weights)
        drawn = (random.random(groups.max() + 1) < 0.5)[groups]
        tree = grow_tree(matrix[drawn], (is_bad - p)[drawn], np.maximum(p * (1 - p), 1e-3)[drawn], directions, random)
        looks = looks + tree[2][leaf_of(matrix, tree[0], tree[1])]
        trees.append(tree)
    return [np.array(part) for part in zip(*trees, strict=True)], weights


def fit_ongoing(bags):
    """Ridge logistic regression with no negative weight, and a base rate for each domain. Checks keep their priors."""
    bags = [bag for bag in bags if bag.error_class in ACCEPTED_WRITES and not bag.steps[0].signals["is_fresh"]]
    steps, is_bad = [bag.steps[0] for bag in bags], np.array([bag.is_bad for bag in bags])
    design, count = columns(steps, ONGOING), len(ONGOING)
    from_checks = np.array([sum(map(prior_weight, step.checks)) for step in steps])
    domain = np.unique([bag.stratum for bag in bags], return_inverse=True)[1]

    def loss(parameters):
        weights, base_logits = parameters[:count], parameters[count:]
        logits = design @ weights + from_checks + base_logits[domain]
        return ONGOING_PRIOR / 2 * weights @ weights - log_expit(np.where(is_bad, logits, -logits)).sum()

    bounds = [(0, 9)] * count + [(-9, 9)] * (domain.max() + 1)
    weights = minimize(loss, np.zeros(len(bounds)), bounds=bounds).x[:count]
    return named([*ONGOING, "constant"], np.append(weights, -(design[~is_bad] @ weights).mean()))


def grow_tree(matrix, gradient, curvature, directions, random):
    grown = DecisionTreeRegressor(
        max_depth=DEPTH,
        splitter="random",
        max_features=0.4,
        min_weight_fraction_leaf=LEAF_PRIOR / curvature.sum(),
        monotonic_cst=directions,
        random_state=random.integers(2**31),
    ).fit(matrix, gradient / curvature, sample_weight=curvature)
    tree, inner = grown.tree_, 2**DEPTH - 1
    features, thresholds, nodes = np.zeros(inner, np.intp), np.full(inner, NEVER), [0]
    for place in range(inner):
        node = nodes[place]
        if tree.children_left[node] < 0:
            nodes += [node, node]
        else:
            features[place], thresholds[place] = tree.feature[node], round(tree.threshold[node], 4)
            nodes += [tree.children_left[node], tree.children_right[node]]
    return features, thresholds, (LEARNING_RATE * tree.value[nodes[inner:], 0, 0].clip(-2, 2)).round(4)


def fit_classes(bags, matrix, signal_names):
    steps = [bag.steps[0] for bag in bags]
    truths = [
        bag.error_class if step.step.calls and "schema" not in step.checks else None
        for bag, step in zip(bags, steps, strict=True)
    ]
    counts = Counter(truths)
    rows = [index for index, truth in enumerate(truths) if truth and counts[truth] >= 30]
    design = np.column_stack([matrix, columns(steps, CHECK_PRIORS)])[rows]
    mean, spread = design.mean(axis=0), design.std(axis=0) + 0.1
    fitted = LogisticRegression(C=0.05, max_iter=500).fit((design - mean) / spread, [truths[i] for i in rows])
    weights = fitted.coef_ / spread
    constants = fitted.intercept_ - weights @ mean - EVENNESS * np.log([counts[name] for name in fitted.classes_])
    names, table = [*signal_names, *CHECK_PRIORS, "constant"], np.column_stack([weights, constants])
    return {name: named(names, row, 4) for name, row in zip(fitted.classes_.tolist(), table, strict=True)}


def save(model: Model, path: Path) -> None:
    header = {"format": 1, "credit": CREDIT}
    header |= {name: getattr(model, name) for name in ("typical", "slopes", "caps", "fresh", "ongoing", "classes")}
    trees = zip(model.features.tolist(), model.thresholds.tolist(), model.leaves.tolist(), strict=True)
    lines = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in header.items()]
    lines.append('"trees": [\n' + ",\n".join(json.dumps(tree, separators=(",", ":")) for tree in trees) + "\n]")
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    data = Path(sys.argv[1])
    save(fit(load_corpus(data, "calls"), [bag for agent in load_agents(data).values() for bag in agent.bags]), WEIGHTS)
    print(f"Wrote {WEIGHTS}")
