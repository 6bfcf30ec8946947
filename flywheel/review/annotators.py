"""Who gave an answer. One person has one name, in whichever tool and spelling they answer."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from flywheel.core.annotator_names import Spellings, person
from flywheel.core.errors import FlywheelError
from flywheel.core.escaping import printable
from flywheel.review import prodigy
from flywheel.review.label_files import Row
from flywheel.store.answers import authors_by_account, imported_times, rename_authors, set_annotators
from flywheel.store.database import Connection
from flywheel.store.labels import label_authors
from flywheel.workspace import Workspace

ANONYMOUS = "imported"


def known_spellings(connection: Connection) -> Spellings:
    return Spellings([*label_authors(connection), *authors_by_account(connection).values()])


def authors_of_accounts(workspace: Workspace, usernames: Mapping[str, str]) -> dict[str, str]:
    """An account keeps the name under which it was first pulled, or renaming it would make a second voter."""
    with workspace.store.reading() as connection:
        authors, spellings = authors_by_account(connection), known_spellings(connection)
    # An account that was deleted and made again is the same person. One that takes a renamed account's name is not.
    given_up = {
        person(name) for account, name in authors.items() if person(usernames.get(account, name)) != person(name)
    }
    new = {
        account: f"{name} ({account[:8]})" if person(name) in given_up else spellings.of(name)
        for account, name in usernames.items()
        if account not in authors
    }
    if new:
        with workspace.store.writing() as connection:
            set_annotators(connection, new)
    return authors | new


@dataclass(frozen=True, slots=True)
class NamedRows:
    rows: list[Row]  # each with its author
    unnamed: list[str]  # Label Studio's user numbers that nobody has named
    accounts: dict[str, str]  # the names to remember for the next import
    renames: dict[tuple[str, str], str]  # stored answers' authors, by step id and the author that they have now

    def store(self, connection: Connection) -> None:
        set_annotators(connection, self.accounts)
        rename_authors(connection, self.renames)


def name_rows(connection: Connection, rows: Sequence[Row], default: str, names: Mapping[str, str]) -> NamedRows:
    """Give each row its author. `names` says who a file's annotators are, and `default` who gave the rest."""
    if not all(map(person, [default, *names.values()])):
        raise FlywheelError("An annotator's name is empty. Write --annotator ana, or --annotator 1=ana.")
    spellings, before = known_spellings(connection), authors_by_account(connection)
    given = {person(name): author for name, author in names.items()}
    users: dict[str, Row] = {}
    for row in (row for row in rows if row.annotator):
        users.setdefault(_account(row), row)
    numbers = [account for account, row in users.items() if row.tool == "Label Studio"]
    # Everybody is user 1 in a Label Studio of their own, so the same number may be somebody else's next time.
    own = numbers[0] if len(numbers) == 1 and default != ANONYMOUS else None

    authors, accounts = {}, {}
    guesses: dict[str, str] = {}
    for account, row in users.items():
        name = row.annotator or ""
        if chosen := given.get(person(name)) or (default if account == own else None):
            accounts[account] = spellings.of(chosen)
        elif account not in before and row.tool == "Prodigy":
            guess = prodigy.name_in(name, spellings)
            _refuse_same_ending(name, guesses.setdefault(person(guess), name))
            accounts[account] = spellings.of(given.get(person(guess), guess))
        authors[account] = accounts.get(account) or before.get(account) or spellings.of(_unnamed(row))

    renames: dict[tuple[str, str], str] = {}
    times = imported_times(connection)
    for row in (row for row in rows if row.annotator):
        # The same answer under two names would agree with itself. 0.1.0 stored Label Studio's bare number.
        account = _account(row)
        formers = [row.annotator or "", _unnamed(row)] if row.tool == "Label Studio" else []
        if account in accounts and account != own:
            if account in before and times.get((row.step_id, before[account])) == row.time:
                formers.append(before[account])
            elif account not in before and row.tool is None:
                formers.append(spellings.of(_unnamed(row)))
        renames |= {(row.step_id, former): authors[account] for former in formers if former != authors[account]}

    named = [replace(row, annotator=authors[_account(row)] if row.annotator else spellings.of(default)) for row in rows]
    unnamed = [users[account].annotator or "" for account in numbers if authors[account] == _unnamed(users[account])]
    return NamedRows(named, sorted(unnamed, key=int), accounts, renames)


def _account(row: Row) -> str:
    return f"{row.tool or 'file'}: {person(row.annotator or '')}"


def _unnamed(row: Row) -> str:
    """The author until somebody says who it is."""
    return f"Label Studio user {row.annotator}" if row.tool == "Label Studio" else row.annotator or ""


def _refuse_same_ending(session: str, other: str) -> None:
    if session != other:
        session, other = printable(session), printable(other)
        raise FlywheelError(
            f"Prodigy's sessions {other} and {session} may be one person or two, so nothing was stored. "
            f"Say who they are: --annotator {other}=NAME --annotator {session}=NAME."
        )
