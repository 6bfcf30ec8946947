"""Looking after a workspace: serving, metrics, backups and SQL."""
