"""The payloads that the receiver has not taken yet, in bounded memory."""

from collections import deque

from flywheel.sdk.encoding import REQUEST_BYTES, Kind, Payload

_PAYLOAD_BYTES = 250
_PAYLOADS_PER_REQUEST = 1000


class Outbox:
    """Used under the sender's lock. One request is out at a time, and takes up room until it is answered."""

    def __init__(self, max_bytes: int) -> None:
        self.size = 0
        self.newest = 0
        self._max_bytes = max_bytes
        self._queues: dict[Kind, deque[Payload]] = {kind: deque() for kind in Kind}
        self._taken: Payload | None = None

    def add(self, payload: Payload) -> int:
        """Returns how many spans and log records were dropped for lack of room. A refusal displaces anything else."""
        dropped, room = 0, self._max_bytes - _size(payload)
        if payload.kind is Kind.REFUSALS:
            for queue in (self._queues[Kind.SPANS], self._queues[Kind.LOGS]):
                while queue and self.size > room:
                    self.size -= _size(queue[-1])
                    dropped += queue.pop().count
            if self._taken and self._taken.kind is not Kind.REFUSALS:
                room += _size(self._taken)
        if self.size > room:
            return dropped + payload.count
        payload.number = self.newest = self.newest + 1
        self._queues[payload.kind].append(payload)
        self.size += _size(payload)
        return dropped

    def take(self) -> Payload | None:
        """The next payloads, joined into one request."""
        queue = next(filter(None, self._queues.values()), None)
        if queue is None:
            return None
        payloads = [first := queue.popleft()]
        size = len(first.body)
        while queue and not first.is_request and len(payloads) < _PAYLOADS_PER_REQUEST:
            size += len(queue[0].body)
            if size > REQUEST_BYTES:
                break
            payloads.append(queue.popleft())
        body, count = b"".join([payload.body for payload in payloads]), sum([payload.count for payload in payloads])
        self._taken = Payload(body, count, first.kind, first.number, is_request=True)
        self.size += _size(self._taken) - sum(map(_size, payloads))
        return self._taken

    def replace_taken(self, requests: list[Payload]) -> None:
        """The request that was out has been answered, and these are to go next in its place."""
        self.size += sum(map(_size, requests)) - (_size(self._taken) if self._taken else 0)
        self._taken = None
        for request in reversed(requests):
            self._queues[request.kind].appendleft(request)

    def is_done_up_to(self, number: int) -> bool:
        oldest = [self._taken, *(queue[0] for queue in self._queues.values() if queue)]
        return all(payload.number > number for payload in oldest if payload)

    def discard(self) -> int:
        """Empty it, and say how many spans and log records were lost."""
        lost = self._taken.count if self._taken else 0
        for queue in self._queues.values():
            lost += sum(payload.count for payload in queue)
            queue.clear()
        self._taken, self.size = None, 0
        return lost


def _size(payload: Payload) -> int:
    return len(payload.body) + _PAYLOAD_BYTES
