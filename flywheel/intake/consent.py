"""Which spans of one trace a refusal covers. It reaches its own conversation, and doubt withholds but never erases."""

import math
from collections import defaultdict
from collections.abc import Mapping

from flywheel.access.keys import Key
from flywheel.core.identity import identity_of
from flywheel.intake.stubs import is_stub, standing_of
from flywheel.spans.owners import Owner, owners_of, serves_several
from flywheel.spans.records import Span
from flywheel.store.refusals import Refusals, Standing, Subject, raise_to

DOUBTFUL, ANONYMOUS = Standing.DOUBTFUL, Standing.ANONYMOUS


def conversation_subject(key: Key, conversation: str, user: str | None) -> Subject:
    return Subject("conversation", key.pseudonym("conversation", conversation), _person(key, user))


def _person(key: Key, user: str | None) -> str:
    return key.pseudonym("user", user) if user else ""


def surely_covered(spans: list[Span]) -> dict[str, Standing]:
    """Of a part of a trace, the spans that its stubs cover whatever else may arrive."""
    owners, parents = owners_of(spans), {span.span_id: span.parent_id for span in spans}
    covered = {span.span_id: standing for span in spans if (standing := standing_of(span))}
    refused = {owners[place][:2]: standing for place, standing in sorted(covered.items(), key=lambda pair: pair[1])}
    only_user = _only({owner.user for owner in owners.values()})
    for place, owner in owners.items():
        if name := owner.conversation:
            standing = refused.get((name, owner.user or only_user)) or refused.get((name, None))
        else:
            parent = parents[place]
            standing = covered.get(parent) if parent in covered and owners[parent].user == owner.user else None
        if standing:
            covered[place] = max(standing, covered.get(place, standing))
    return covered


class KnownRefusals:
    """The stored refusals, and the refusals of conversations that rulings have found since."""

    def __init__(self, stored: Refusals, first_stored: Mapping[str, float]) -> None:
        self.stored, self._first_stored = stored, first_stored
        self.of_conversation: dict[str, Refusals] = defaultdict(dict)
        self._first_arrived: dict[str, float] = {}
        for subject, standing in stored.items():
            if subject.kind == "conversation":
                self.of_conversation[subject.pseudonym][subject] = standing

    def add(self, subject: Subject, standing: Standing, arrived: float) -> None:
        name = subject.pseudonym
        raise_to(self.of_conversation[name], subject, standing)
        self._first_arrived[name] = min(arrived, self._first_arrived.get(name, self._first_stored.get(name, arrived)))

    def came_after(self, conversation: str, time: float) -> bool:
        """Whether every objection to the conversation is known to have arrived after this time."""
        return time < self._first_arrived.get(conversation, 0) < math.inf


class Ruling:
    """On one trace. `withheld` has the standing of each span that may not be stored, `found` the refusals to keep."""

    def __init__(self, key: Key, spans: list[Span], known: KnownRefusals, arrived: float) -> None:
        self.withheld: dict[str, Standing] = {}
        self.found: Refusals = {}
        self._key, self._known, self._trace, self._arrived = key, known, spans[0].trace_id, arrived
        self._parents = {span.span_id: span.parent_id for span in spans}
        self._owners = owners_of(spans)
        self._only_user = _only({owner.user for owner in self._owners.values()})
        # Log records outside any trace share the empty trace id, and nothing else.
        self._is_shared = not self._trace or serves_several(self._owners.values())
        objections = {span.span_id: standing for span in spans if (standing := standing_of(span))}
        # Anyone can name a refused conversation, so only a refusal in this trace may erase more than that one.
        self._most = max([ANONYMOUS, *objections.values()])
        consenting = [self._owners[span.span_id] for span in spans if identity_of(span).consent]
        self._consenting = self._clear_consents(consenting, objections)
        self._consenting_users = {owner[:2] for owner in consenting}
        self._withhold_stubs(spans, objections)
        for place, owner in self._owners.items():
            self._apply_refusals(place, owner)
        if self.withheld:
            self._withhold_the_doubtful()

    def _clear_consents(self, consenting: list[Owner], objections: dict[str, Standing]) -> set[str | None]:
        """The conversations whose clear yes in this trace settles an earlier doubt."""
        found = {owner.conversation for owner in consenting}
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
            self._refuse_conversation(conversation, user, standing)
        if not self._trace:
            return
        is_theirs = not self._is_shared or (user and not conversation)
        raise_to(self.found, self._subject("unnamed", user), standing if is_theirs else DOUBTFUL)
        if is_theirs and not conversation and standing > DOUBTFUL:
            raise_to(self.found, self._subject("trace", user), standing)  # the span that names it may come later

    def _refuse_conversation(self, conversation: str, user: str | None, standing: Standing) -> None:
        subject = conversation_subject(self._key, conversation, user)
        raise_to(self.found, subject, standing)
        self._known.add(subject, standing, self._arrived)

    def _apply_conversations_refusals(self, place: str, conversation: str, user: str | None) -> None:
        """Doubt and another user's refusal withhold from their arrival on, except where there is a clear yes."""
        own = conversation_subject(self._key, conversation, user or self._only_user)
        is_spared = conversation in self._consenting or self._known.came_after(own.pseudonym, self._arrived)
        for subject, standing in self._known.of_conversation[own.pseudonym].items():
            is_anothers = subject.is_anothers(own.person)
            if standing > DOUBTFUL and not is_anothers:
                self._withhold(place, standing)
            elif not is_spared and not (is_anothers and (conversation, user) in self._consenting_users):
                self._withhold(place, DOUBTFUL)

    def _apply_refusals(self, place: str, owner: Owner) -> None:
        if owner.conversation:
            self._apply_conversations_refusals(place, owner.conversation, owner.user)
        else:
            people = {owner.user} if self._is_shared and owner.user else {owner.user, None}
            subjects = [self._subject("unnamed", person) for person in people]
            subjects += [] if owner.user else [self._subject("ownerless", None)]
            for standing in filter(None, map(self._standing, subjects)):
                if standing > DOUBTFUL or None not in self._consenting:
                    self._withhold(place, standing)
        for person in {owner.user, None}:
            if of_trace := self._standing(self._subject("trace", person)):
                self._withhold(place, DOUBTFUL)
                is_late = self._subject("trace", person) in self._known.stored and of_trace > DOUBTFUL
                if is_late and owner.conversation and (person or not self._is_shared):
                    self._refuse_conversation(owner.conversation, person, ANONYMOUS)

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
        return max(filter(None, (self._known.stored.get(subject), self.found.get(subject))), default=None)

    def _subject(self, kind: str, user: str | None) -> Subject:
        name = self._key.pseudonym("trace" if kind == "trace" else "conversation", self._trace)
        return Subject(kind, name, _person(self._key, user))


def _only(names: set[str | None]) -> str | None:
    known = names - {None}
    return known.pop() if len(known) == 1 else None
