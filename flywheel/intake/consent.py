"""Which spans of one trace a refusal covers. It reaches its own conversation, and doubt withholds but never erases."""

from collections import defaultdict
from collections.abc import Mapping

from flywheel.access.keys import Key
from flywheel.core.identity import identity_of
from flywheel.intake.stubs import is_stub, standing_of
from flywheel.spans.owners import Owner, owners_of, serves_several
from flywheel.spans.records import Span
from flywheel.store.refusals import Refusals, Standing, Subject, raise_to

DOUBTFUL, ANONYMOUS = Standing.DOUBTFUL, Standing.ANONYMOUS


def conversation_subject(key: Key, conversation: str) -> Subject:
    return Subject("conversation", key.pseudonym("conversation", conversation))


def surely_covered(spans: list[Span]) -> dict[str, Standing]:
    """Of a part of a trace, the spans that its stubs cover whatever else may arrive."""
    owners, parents = owners_of(spans), {span.span_id: span.parent_id for span in spans}
    covered = {span.span_id: standing for span in spans if (standing := standing_of(span))}
    refused = {owners[place].conversation: standing for place, standing in sorted(covered.items(), key=lambda p: p[1])}
    for place, owner in owners.items():
        if owner.conversation:
            standing = refused.get(owner.conversation)
        else:
            parent = parents[place]
            standing = covered.get(parent) if parent in covered and owners[parent].user == owner.user else None
        if standing:
            covered[place] = max(standing, covered.get(place, standing))
    return covered


class Ruling:
    """`withheld` has the standing of each span that may not be stored, and `found` the refusals to keep."""

    def __init__(self, key: Key, spans: list[Span], known: Mapping[Subject, Standing]) -> None:
        self.withheld: dict[str, Standing] = {}
        self.found: Refusals = {}
        self._key, self._known, self._trace = key, known, spans[0].trace_id
        self._parents = {span.span_id: span.parent_id for span in spans}
        self._owners = owners_of(spans)
        # Log records outside any trace share the empty trace id, and nothing else.
        self._is_shared = not self._trace or serves_several(self._owners.values())
        objections = {span.span_id: standing for span in spans if (standing := standing_of(span))}
        # Anyone can name a refused conversation, so only a refusal in this trace may erase more than that one.
        self._most = max([ANONYMOUS, *objections.values()])
        self._consenting = self._clear_consents(spans, objections)
        self._withhold_stubs(spans, objections)
        for place, owner in self._owners.items():
            self._apply_refusals(place, owner)
        if self.withheld:
            self._withhold_the_doubtful()

    def _clear_consents(self, spans: list[Span], objections: dict[str, Standing]) -> set[str | None]:
        """The conversations whose clear yes in this trace settles an earlier doubt."""
        found = {self._owners[span.span_id].conversation for span in spans if identity_of(span).consent}
        if found and not self._is_shared:
            return set() if objections else {None, *(owner.conversation for owner in self._owners.values())}
        return found - {self._owners[place].conversation for place in objections} - {None}

    def _withhold_stubs(self, spans: list[Span], objections: dict[str, Standing]) -> None:
        # The nearest objection above each span, if it names no conversation.
        above: dict[str, str] = {}
        below: dict[str, list[str]] = defaultdict(list)
        conversations_of_user = defaultdict(set)
        for place, owner in self._owners.items():
            conversations_of_user[owner.user].add(owner.conversation)
            if place in objections and not owner.conversation:
                above[place] = place
            elif self._parents[place] in above:
                above[place] = above[self._parents[place]]
                below[above[place]].append(place)
        everyone = set().union(*conversations_of_user.values())
        for place, standing in objections.items():
            owner, descendants = self._owners[place], [self._owners[child] for child in below[place]]
            user = owner.user or _only({one.user for one in descendants})
            candidates = {one.conversation for one in descendants} - {None}
            if not candidates and user:
                candidates = conversations_of_user[user]
            elif not candidates and self._parents[place] and owner.has_root and not self._is_shared:
                candidates = everyone
            self._object(owner.conversation or _only(candidates), user, standing)
            self._withhold(place, standing)
            for child in below[place]:
                self._withhold(child, DOUBTFUL)
        for span in filter(is_stub, spans):
            self._withhold(span.span_id, DOUBTFUL)

    def _object(self, conversation: str | None, user: str | None, standing: Standing) -> None:
        if conversation:
            raise_to(self.found, conversation_subject(self._key, conversation), standing)
        if not self._trace:
            return
        is_theirs = not self._is_shared or (user and not conversation)
        raise_to(self.found, self._subject("unnamed", user), standing if is_theirs else DOUBTFUL)
        if is_theirs and not conversation and standing > DOUBTFUL:
            raise_to(self.found, self._subject("trace", user), standing)  # the span that names it may come later

    def _apply_refusals(self, place: str, owner: Owner) -> None:
        people = {owner.user} if self._is_shared and owner.user else {owner.user, None}
        if owner.conversation:
            subjects = [conversation_subject(self._key, owner.conversation)]
        else:
            subjects = [self._subject("unnamed", person) for person in people]
            subjects += [] if owner.user else [self._subject("ownerless", None)]
        for standing in filter(None, map(self._standing, subjects)):
            if standing > DOUBTFUL or owner.conversation not in self._consenting:
                self._withhold(place, standing)
        for person in {owner.user, None}:
            if of_trace := self._standing(self._subject("trace", person)):
                self._withhold(place, DOUBTFUL)
                is_late = self._subject("trace", person) in self._known and of_trace > DOUBTFUL
                if is_late and owner.conversation and (person or not self._is_shared):
                    raise_to(self.found, conversation_subject(self._key, owner.conversation), ANONYMOUS)

    def _withhold_the_doubtful(self) -> None:
        """A span that names nobody, such as a batch job's root, may quote the person who refused."""
        if not self._trace:
            return
        named = [standing for place, standing in self.withheld.items() if self._owners[place].conversation]
        standing = DOUBTFUL if self._is_shared else max(named, default=DOUBTFUL)
        users = {self._owners[place].user for place in self.withheld}
        raise_to(self.found, self._subject("ownerless" if any(users) else "unnamed", None), DOUBTFUL)
        for place, owner in self._owners.items():
            if not owner.conversation and (not self._is_shared or owner.user in users or not owner.user):
                self._withhold(place, standing)
            elif named and not self._is_shared:
                self._withhold(place, DOUBTFUL)

    def _withhold(self, place: str, standing: Standing) -> None:
        self.withheld[place] = max(min(standing, self._most), self.withheld.get(place, DOUBTFUL))

    def _standing(self, subject: Subject) -> Standing | None:
        return max(filter(None, (self._known.get(subject), self.found.get(subject))), default=None)

    def _subject(self, kind: str, user: str | None) -> Subject:
        pseudonym = self._key.pseudonym
        name = pseudonym("trace" if kind == "trace" else "conversation", self._trace)
        return Subject(kind, name, pseudonym("user", user) if user else "")


def _only(names: set[str | None]) -> str | None:
    known = names - {None}
    return known.pop() if len(known) == 1 else None
