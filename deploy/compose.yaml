# ./make-secrets.sh && docker compose build && docker compose up --wait
# docs/deployment.md explains each part.
name: flywheel

x-checked: &checked
  interval: 15s
  timeout: 10s
  retries: 4
  start_period: 180s

x-service: &service
  restart: unless-stopped
  logging: {driver: local}

x-flywheel: &flywheel
  <<: *service
  image: trace-flywheel:0.1.0
  pull_policy: never # the receiver's entry builds it, once for all
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

# The spool and the store rely on file locks, so this volume must be on a local disk.
x-with-workspace: &with-workspace
  <<: *flywheel
  volumes:
    - workspace:/workspace
    - ./flywheel.toml:/workspace/flywheel.toml:ro
    - cache:/cache
  secrets: [flywheel.key]

x-review-environment: &review-environment
  ARGILLA_API_URL: http://argilla:6900
  ARGILLA_API_KEY: ${ARGILLA_API_KEY:?run ./make-secrets.sh}
  ARGILLA_PUBLIC_URL: ${ARGILLA_PUBLIC_URL:-http://127.0.0.1:6900}

x-argilla: &argilla
  <<: *service
  image: argilla/argilla-server:v2.8.0
  init: true

x-argilla-environment: &argilla-environment
  ARGILLA_DATABASE_URL: postgresql+asyncpg://argilla:${POSTGRES_PASSWORD:?run ./make-secrets.sh}@postgres:5432/argilla
  ARGILLA_ELASTICSEARCH: http://elastic:${ELASTIC_PASSWORD:?run ./make-secrets.sh}@elasticsearch:9200
  ARGILLA_REDIS_URL: redis://:${REDIS_PASSWORD:?run ./make-secrets.sh}@redis:6379/0
  ARGILLA_AUTH_SECRET_KEY: ${ARGILLA_AUTH_SECRET_KEY:?run ./make-secrets.sh}
  HF_HUB_DISABLE_TELEMETRY: "1"

x-dask: &dask
  <<: *flywheel
  profiles: [dask]
  secrets: [dask.crt, dask.key]
  environment:
    # These feed only Dask's dashboard, and use CPU while idle.
    DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED: "False"
    DASK_DISTRIBUTED__ADMIN__TICK__INTERVAL: 1s
  healthcheck:
    <<: *checked
    test: [CMD, curl, -fsS, "http://127.0.0.1:8787/health"]

services:
  receiver:
    <<: *with-workspace
    build: {context: .., dockerfile: deploy/Dockerfile}
    command: flywheel receive --host 0.0.0.0 --port 4318 --grpc-port 4317
    environment:
      FLYWHEEL_TOKEN: ${FLYWHEEL_TOKEN:?run ./make-secrets.sh}
    ports: ["127.0.0.1:4318:4318", "127.0.0.1:4317:4317"]
    stop_grace_period: 30s
    healthcheck:
      <<: *checked
      test: [CMD, curl, -fsS, "http://127.0.0.1:4318/healthz"]

  dashboard:
    <<: *with-workspace
    command: flywheel dashboard --host 0.0.0.0 --port 8765
    environment:
      <<: *review-environment
      FLYWHEEL_DASHBOARD_TOKEN: ${FLYWHEEL_DASHBOARD_TOKEN:?run ./make-secrets.sh}
    ports: ["127.0.0.1:8765:8765"]
    healthcheck:
      <<: *checked
      test: [CMD, curl, -fsS, "http://127.0.0.1:8765/healthz"]

  # From Flywheel's image, so that it has the worker's version of Prefect.
  prefect-server:
    <<: *flywheel
    command: prefect server start --host 0.0.0.0 --port 4200
    environment:
      PREFECT_HOME: /prefect
      PREFECT_SERVER_API_AUTH_STRING: flywheel:${PREFECT_PASSWORD:?run ./make-secrets.sh}
      PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS: http://127.0.0.1:4200
      # In memory, a restart during a run would leave that flow's one slot taken.
      PREFECT_SERVER_CONCURRENCY_LEASE_STORAGE: prefect.server.concurrency.lease_storage.filesystem
      PREFECT_SERVER_SERVICES_DB_VACUUM_ENABLED: events,flow_runs
      PREFECT_SERVER_SERVICES_DB_VACUUM_RETENTION_PERIOD: P30D
      PREFECT_SERVER_UI_API_URL: /api
      PREFECT_SERVER_UI_STATIC_DIRECTORY: /prefect/ui
      PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT: "false"
    volumes: ["prefect:/prefect"]
    ports: ["127.0.0.1:4200:4200"]
    healthcheck:
      <<: *checked
      test: [CMD, curl, -fsS, "http://127.0.0.1:4200/api/health"]

  # Registers the flows and runs them. Commands run here too: docker compose exec prefect-worker flywheel status
  prefect-worker:
    <<: *with-workspace
    command: python -m flywheel.flows
    env_file: [{path: secrets/models.env, required: false}]
    environment:
      <<: *review-environment
      FLYWHEEL_WEBHOOK_URL: ${FLYWHEEL_WEBHOOK_URL:-}
      PREFECT_API_URL: http://prefect-server:4200/api
      PREFECT_API_AUTH_STRING: flywheel:${PREFECT_PASSWORD:?run ./make-secrets.sh}
      PREFECT_RUNNER_SERVER_ENABLE: "true"
      PREFECT_RUNNER_SERVER_HOST: 127.0.0.1
      PREFECT_RUNNER_SERVER_PORT: "8080"
    secrets: [flywheel.key, dask.crt, dask.key]
    depends_on:
      prefect-server: {condition: service_healthy}
    stop_grace_period: 45s
    healthcheck:
      <<: *checked
      test: [CMD, curl, -fsS, "http://127.0.0.1:8080/health"]

  argilla:
    <<: *argilla
    environment:
      <<: *argilla-environment
      USERNAME: owner
      PASSWORD: ${ARGILLA_PASSWORD:?run ./make-secrets.sh}
      API_KEY: ${ARGILLA_API_KEY:?run ./make-secrets.sh}
    volumes: ["argilla:/var/lib/argilla"]
    networks: [default, argilla]
    ports: ["127.0.0.1:6900:6900"]
    depends_on:
      elasticsearch: {condition: service_healthy}
      postgres: {condition: service_healthy}
      redis: {condition: service_healthy}
    healthcheck:
      <<: *checked
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:6900/api/v1/version')"]

  argilla-worker:
    <<: *argilla
    command: python -m argilla_server worker --num-workers 1
    environment: *argilla-environment
    networks: [argilla]
    depends_on:
      argilla: {condition: service_healthy} # which has migrated the database
    healthcheck:
      <<: *checked
      test:
        - CMD
        - python
        - -c
        - |
          import os, socket, redis, rq
          workers = rq.Worker.all(redis.from_url(os.environ["ARGILLA_REDIS_URL"]))
          assert socket.gethostname() in [worker.hostname for worker in workers]

  elasticsearch:
    <<: *service
    image: elasticsearch:8.17.0
    environment:
      ELASTIC_PASSWORD: ${ELASTIC_PASSWORD:?run ./make-secrets.sh}
      ES_JAVA_OPTS: -Xms1g -Xmx1g
      discovery.type: single-node
      xpack.security.enabled: "true"
      xpack.security.http.ssl.enabled: "false"
      ingest.geoip.downloader.enabled: "false"
    volumes: ["elasticsearch:/usr/share/elasticsearch/data"]
    networks: [argilla]
    healthcheck:
      <<: *checked
      test:
        - CMD-SHELL
        - curl -fsS -u "elastic:$$ELASTIC_PASSWORD" "http://127.0.0.1:9200/_cluster/health?wait_for_status=yellow&timeout=5s"

  postgres:
    <<: *service
    image: postgres:16.10-bookworm
    environment:
      POSTGRES_USER: argilla
      POSTGRES_DB: argilla
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run ./make-secrets.sh}
    volumes: ["postgres:/var/lib/postgresql/data"]
    networks: [argilla]
    healthcheck:
      <<: *checked
      # Over TCP, since the server that sets the database up listens only on its socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --port, "5432", --username, argilla]

  redis:
    <<: *service
    image: redis:7.4.11-alpine
    command: redis-server --port 6379 --appendonly yes --requirepass ${REDIS_PASSWORD:?run ./make-secrets.sh}
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?run ./make-secrets.sh}
    volumes: ["redis:/data"]
    networks: [argilla]
    healthcheck:
      <<: *checked
      test: [CMD-SHELL, redis-cli -p 6379 ping | grep -q PONG]

  dask-scheduler:
    <<: *dask
    command: >-
      dask scheduler --host dask-scheduler --port 8786 --protocol tls
      --tls-ca-file /run/secrets/dask.crt --tls-cert /run/secrets/dask.crt --tls-key /run/secrets/dask.key
      --no-dashboard --dashboard-address 127.0.0.1:8787

  # No workspace and no key file: each batch brings what it needs. Docker restarts it, in place of Dask's nanny.
  dask-worker:
    <<: *dask
    command: >-
      dask worker tls://dask-scheduler:8786 --nthreads 1 --no-nanny --memory-limit 0
      --tls-ca-file /run/secrets/dask.crt --tls-cert /run/secrets/dask.crt --tls-key /run/secrets/dask.key
      --no-dashboard --dashboard-address 127.0.0.1:8787
    env_file: [{path: secrets/models.env, required: false}]
    deploy: {replicas: 2}
    depends_on:
      dask-scheduler: {condition: service_healthy}

networks:
  argilla: {internal: true}

volumes:
  workspace:
  cache:
  prefect:
  argilla:
  elasticsearch:
  postgres:
  redis:

secrets:
  flywheel.key: {file: secrets/flywheel.key}
  dask.crt: {file: secrets/dask.crt}
  dask.key: {file: secrets/dask.key}
