"""Looking for text in everything that a workspace holds."""

from flywheel.review.reviewer import open_reviewer


def files_with(folder, *markers):
    """A byte search, so compressed and encrypted data need the other searches too."""
    wanted = [marker.lower().encode() for marker in markers]
    files = (path for path in folder.rglob("*") if path.is_file())
    contents = ((path, path.read_bytes().lower()) for path in files)
    return sorted(str(path.relative_to(folder)) for path, data in contents if any(item in data for item in wanted))


def tables_with(workspace, *markers):
    with workspace.store.reading() as connection:
        names = [name for (name,) in connection.execute("SELECT table_name FROM duckdb_tables()").fetchall()]
        texts = {name: repr(connection.execute(f"FROM {name}").fetchall()).lower() for name in names}
    return sorted(name for name, text in texts.items() if any(marker.lower() in text for marker in markers))


def argilla_text(api):
    pages = [
        api.call("GET", f"/datasets/{dataset['id']}/records?include=responses,suggestions&limit=1000")
        for dataset in api.items("/me/datasets")
    ]
    return repr(pages).lower()


def records(workspace):
    return open_reviewer(workspace).records()
