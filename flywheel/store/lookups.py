"""Reading a few rows of a large table by an id."""


def matching(table: str, field: str, source: str = "wanted") -> str:
    """SQL for the rows of a table whose field has a value that `source` has too.

    A join on an id loads every column of the whole table. One on row numbers skips the blocks that hold none of them.
    """
    return f"(FROM {table} WHERE rowid IN (SELECT {table}.rowid FROM {table} SEMI JOIN {source} USING ({field})))"
