# From the checkout: docker build -f launch/Dockerfile -t REGISTRY/gsp-tune .
# PyTorch's Linux wheels bring their own CUDA libraries, so a plain Python image serves GPU nodes.
FROM python:3.11-slim

# KubeRay's health probes call wget.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends wget \
    && rm -rf /var/lib/apt/lists/*

WORKDIR /src
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY gsp_tune gsp_tune
COPY search_spaces search_spaces
RUN pip install --no-cache-dir -c constraints.txt '.[cluster]' \
    && useradd --create-home --uid 1000 gsp

USER 1000
WORKDIR /home/gsp
ENV RAY_USAGE_STATS_ENABLED=0 MLFLOW_DISABLE_TELEMETRY=true
# Without this file a head asks the clouds' metadata addresses who the provider is.
RUN echo '{}' > ray_bootstrap_config.yaml
# GKE mounts the node's driver here, and leaves it to the image to look there.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64 PATH=$PATH:/usr/local/nvidia/bin
