#!/bin/sh
# Writes .env and secrets/ beside compose.yaml. It adds what is missing, and never replaces what is there.
set -eu
cd "$(dirname "$0")"
umask 077

for name in FLYWHEEL_TOKEN FLYWHEEL_DASHBOARD_TOKEN PREFECT_PASSWORD ARGILLA_PASSWORD ARGILLA_API_KEY \
    ARGILLA_AUTH_SECRET_KEY ELASTIC_PASSWORD POSTGRES_PASSWORD REDIS_PASSWORD; do
    if ! grep -qs "^$name=." .env; then
        secret=$(openssl rand -hex 24)
        # The last line may lack its newline.
        [ -z "$(tail -c 1 .env 2>/dev/null)" ] || echo >>.env
        echo "$name=$secret" >>.env
    fi
done

mkdir -p secrets
[ -s secrets/flywheel.key ] || openssl rand -hex -out secrets/flywheel.key 32
[ -s secrets/dask.crt ] || openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 1095 \
    -subj /CN=flywheel-dask -keyout secrets/dask.key -out secrets/dask.crt
# Each file is mounted on its own and read by the containers' user. The folder keeps this machine's users out.
chmod 700 secrets
chmod 644 secrets/flywheel.key secrets/dask.key secrets/dask.crt

echo "The passwords are in $PWD/.env. Keep a copy of secrets/flywheel.key, apart from the workspace's backups."
