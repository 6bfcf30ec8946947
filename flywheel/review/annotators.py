"""Who gave an answer. One person has one name, in whichever tool and spelling they answer."""

from collections.abc import Mapping

from flywheel.core.annotator_names import Spellings, person
from flywheel.store.answers import authors_by_account, set_annotators
from flywheel.store.database import Connection
from flywheel.store.labels import label_authors
from flywheel.workspace import Workspace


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
