"""Who may read a workspace and reach its servers: the key, logins, origins and file modes."""
