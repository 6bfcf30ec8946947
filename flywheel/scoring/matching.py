"""Pairing expected calls with made ones, one to one."""

from collections.abc import Callable, Sequence

from flywheel.scoring.score import Mismatch

Pair = tuple[int, int, list[Mismatch]]  # the expected call's index, the made call's, and how they differ

_COSTS = {"pass": 1e-3, "partial": 1.0, "unjudged": 3.0, "fail": 1e2}
_FAILED_PAIR = 1e5
_PAIRING = -1e8
_OUT_OF_PLACE = 1e-2


def best_pairs(
    expected: Sequence[str],
    made: Sequence[str],
    ranks: Sequence[int] | None,
    compare: Callable[[int, int], list[Mismatch]],
) -> list[Pair]:
    """Pair calls of the same tool so that the most pairs pass, and then so that they keep to the order of `ranks`."""
    if len(set(expected)) == len(expected) and len(set(made)) == len(made):
        return [(i, j, compare(i, j)) for i, name in enumerate(expected) if name in made for j in [made.index(name)]]
    known: dict[tuple[int, int], list[Mismatch]] = {}
    if expected == made:
        known = {(i, i): compare(i, i) for i in range(len(made))}
        if not any(known.values()) and (ranks is None or list(ranks) == sorted(ranks)):
            return [(i, i, []) for i in range(len(made))]

    from scipy.optimize import linear_sum_assignment

    costs = [[0.0] * len(made) for _ in expected]
    for i, name in enumerate(expected):
        first = 0 if ranks is None else sum(rank < ranks[i] for rank in ranks)
        last = len(made) if ranks is None else first + ranks.count(ranks[i]) - 1
        for j, other in enumerate(made):
            if name == other:
                found = known[i, j] = known[i, j] if (i, j) in known else compare(i, j)
                distance = max(first - j, j - last, 0)
                costs[i][j] = _PAIRING + _cost(found) + _OUT_OF_PLACE * distance**2
    rows, columns = linear_sum_assignment(costs)
    return [(i, j, known[i, j]) for i, j in zip(rows.tolist(), columns.tolist(), strict=True) if (i, j) in known]


def _cost(found: list[Mismatch]) -> float:
    cost = 0.0
    for mismatch in found:
        cost += _COSTS[mismatch.outcome]
    return cost + _FAILED_PAIR if cost >= _COSTS["fail"] else cost
