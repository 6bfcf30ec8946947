"""Put the answers of "Ana" and "ana" under the spelling that came first. SQL alone cannot fold Unicode."""

from flywheel.core.annotator_names import Spellings
from flywheel.store.database import Connection, column

_TABLES = ("pulled_answers", "imported_answers", "returned_corrections", "proposal_verdicts", "annotators")


def migrate(connection: Connection) -> None:
    names = column(connection, "SELECT author FROM labels WHERE source = 'person' GROUP BY 1 ORDER BY min(number)")
    for table in _TABLES:
        names += column(connection, f"SELECT DISTINCT author FROM {table} ORDER BY 1")
    spellings = Spellings(names)
    later = [(spellings.of(name), name) for name in dict.fromkeys(names) if spellings.of(name) != name]
    if not later:
        return
    connection.execute("CREATE TEMP TABLE stood AS SELECT number FROM standing_labels WHERE source = 'person'")
    connection.executemany("UPDATE labels SET author = ? WHERE author = ? AND source = 'person'", later)
    for table in _TABLES:
        connection.executemany(f"UPDATE {table} SET author = ? WHERE author = ?", later)
    connection.execute(
        """
        -- An answer that was withdrawn under one spelling must not hide the one that stood under another.
        INSERT INTO labels BY NAME
        SELECT * EXCLUDE (number) FROM labels
        SEMI JOIN stood USING (number) ANTI JOIN standing_labels USING (step_id, source, author, role)
        QUALIFY row_number() OVER (PARTITION BY step_id, author, role ORDER BY number DESC) = 1;
        DROP TABLE stood;
        """
    )
