# From the repository's root: docker build --file deploy/Dockerfile --tag trace-flywheel:0.1.0 .
FROM python:3.11.13-slim-bookworm AS base
ENV PATH=/opt/flywheel/bin:$PATH

FROM base AS build
ENV PIP_NO_CACHE_DIR=1 PIP_CONSTRAINT=/source/requirements-dev.txt
WORKDIR /source
COPY requirements-dev.txt ./
# PyTorch only converts the models, and its usual build brings gigabytes of CUDA.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
RUN python -m venv /opt/flywheel && /opt/flywheel/bin/pip install --no-deps --index-url "$TORCH_INDEX" torch
COPY . .
RUN /opt/flywheel/bin/pip install ".[server]"

FROM base
# New volumes take their owner and mode from these folders.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends bubblewrap curl \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --create-home flywheel \
    && install --directory --owner flywheel --group flywheel --mode 700 /workspace /cache /prefect
COPY --from=build /opt/flywheel /opt/flywheel
ENV FLYWHEEL_HOME=/workspace \
    FLYWHEEL_KEY_FILE=/run/secrets/flywheel.key \
    FLYWHEEL_CACHE=/cache \
    HF_HOME=/cache/huggingface \
    PYTHONUNBUFFERED=1 \
    DO_NOT_TRACK=1 \
    ORT_DISABLE_TELEMETRY=1 \
    HF_HUB_DISABLE_TELEMETRY=1 \
    PREFECT_SERVER_ANALYTICS_ENABLED=false \
    PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY=false
USER 10001:10001
WORKDIR /home/flywheel
CMD ["flywheel", "--help"]
