"""The parcels that the receiver has not taken yet, in bounded memory."""

from collections import deque

from flywheel.sdk.encoding import REQUEST_BYTES, Kind, Parcel

_PARCEL_BYTES = 250
_PARCELS_PER_REQUEST = 1000


class Outbox:
    """Used under the sender's lock. One request is out at a time, and takes up room until it is answered."""

    def __init__(self, max_bytes: int) -> None:
        self.size = 0
        self.newest = 0
        self._max_bytes = max_bytes
        self._queues: dict[Kind, deque[Parcel]] = {kind: deque() for kind in Kind}
        self._taken: Parcel | None = None

    def add(self, parcel: Parcel) -> int:
        """Returns how many spans and log records were dropped for lack of room. A refusal displaces anything else."""
        dropped, room = 0, self._max_bytes - _size(parcel)
        if parcel.kind is Kind.REFUSALS:
            for queue in (self._queues[Kind.SPANS], self._queues[Kind.LOGS]):
                while queue and self.size > room:
                    self.size -= _size(queue[-1])
                    dropped += queue.pop().count
            if self._taken and self._taken.kind is not Kind.REFUSALS:
                room += _size(self._taken)
        if self.size > room:
            return dropped + parcel.count
        parcel.number = self.newest = self.newest + 1
        self._queues[parcel.kind].append(parcel)
        self.size += _size(parcel)
        return dropped

    def take(self) -> Parcel | None:
        """The next parcels, joined into one request."""
        queue = next(filter(None, self._queues.values()), None)
        if queue is None:
            return None
        parcels = [first := queue.popleft()]
        size = len(first.body)
        while queue and not first.is_request and len(parcels) < _PARCELS_PER_REQUEST:
            size += len(queue[0].body)
            if size > REQUEST_BYTES:
                break
            parcels.append(queue.popleft())
        body, count = b"".join([parcel.body for parcel in parcels]), sum([parcel.count for parcel in parcels])
        self._taken = Parcel(body, count, first.kind, first.number, is_request=True)
        self.size += _size(self._taken) - sum(map(_size, parcels))
        return self._taken

    def replace_taken(self, requests: list[Parcel]) -> None:
        """The request that was out has been answered, and these are to go next in its place."""
        self.size += sum(map(_size, requests)) - (_size(self._taken) if self._taken else 0)
        self._taken = None
        for request in reversed(requests):
            self._queues[request.kind].appendleft(request)

    def is_done_up_to(self, number: int) -> bool:
        oldest = [self._taken, *(queue[0] for queue in self._queues.values() if queue)]
        return all(parcel.number > number for parcel in oldest if parcel)

    def discard(self) -> int:
        """Empty it, and say how many spans and log records were lost."""
        lost = self._taken.count if self._taken else 0
        for queue in self._queues.values():
            lost += sum(parcel.count for parcel in queue)
            queue.clear()
        self._taken, self.size = None, 0
        return lost


def _size(parcel: Parcel) -> int:
    return len(parcel.body) + _PARCEL_BYTES
