"""Pairing expected calls with made ones, one to one."""

from collections.abc import Callable, Sequence
from math import inf

from flywheel.scoring.score import Mismatch

Pair = tuple[int, int, list[Mismatch]]  # the expected call's index, the made call's, and how they differ

_COSTS = {"pass": 1e-3, "partial": 1.0, "unjudged": 3.0, "fail": 1e2}
_FAILED_PAIR = 1e5
_PAIRING = -1e8  # outweighs every other cost, so that as many calls as possible are paired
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

    costs = [[0.0] * len(made) for _ in expected]
    for i, name in enumerate(expected):
        first = 0 if ranks is None else sum(rank < ranks[i] for rank in ranks)
        last = len(made) if ranks is None else first + ranks.count(ranks[i]) - 1
        for j, other in enumerate(made):
            if name == other:
                found = known[i, j] = known[i, j] if (i, j) in known else compare(i, j)
                distance = max(first - j, j - last, 0)
                costs[i][j] = _PAIRING + _cost(found) + _OUT_OF_PLACE * distance**2
    return [(i, j, known[i, j]) for i, j in cheapest_assignment(costs) if (i, j) in known]


def cheapest_assignment(costs: Sequence[Sequence[float]]) -> list[tuple[int, int]]:
    """The (row, column) pairs of least total cost, by the Hungarian method with shortest augmenting paths.

    SciPy has this too, but its 140 MB do not fit the `gate` extra.
    """
    if len(costs) > len(costs[0]):
        return sorted((i, j) for j, i in cheapest_assignment(list(zip(*costs, strict=True))))
    row_prices, column_prices = [0.0] * len(costs), [0.0] * len(costs[0])
    row_of: dict[int, int] = {}
    for new_row in range(len(costs)):
        unvisited = dict.fromkeys(range(len(column_prices)), inf)  # columns, with their distances from the new row
        visited, previous = {}, {}
        column, distance, row_of[-1] = -1, 0.0, new_row
        while column in row_of:
            visited[column], row = distance, row_of[column]
            for other, shortest in unvisited.items():
                if (length := distance + costs[row][other] - row_prices[row] - column_prices[other]) < shortest:
                    unvisited[other], previous[other] = length, column
            column = min(unvisited, key=lambda other: (unvisited[other], other in row_of))
            distance = unvisited.pop(column)
        for other, reached_at in visited.items():
            row_prices[row_of[other]] += distance - reached_at
            if other >= 0:
                column_prices[other] -= distance - reached_at
        while column >= 0:
            row_of[column], column = row_of[previous[column]], previous[column]
    return sorted((row, column) for column, row in row_of.items() if column >= 0)


def _cost(found: list[Mismatch]) -> float:
    cost = 0.0
    for mismatch in found:
        cost += _COSTS[mismatch.outcome]
    return cost + _FAILED_PAIR if cost >= _COSTS["fail"] else cost
