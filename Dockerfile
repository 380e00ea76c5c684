# One image for CPU and GPU: torch's Linux wheel carries CUDA's libraries, and the host gives the
# driver (docker run --gpus all, or apptainer --nv).
ARG BASE=python:3.14-slim
FROM ${BASE}

# Triton compiles a small C module when it first runs a kernel, and LightGBM needs OpenMP.
RUN apt-get update \
    && apt-get install -y --no-install-recommends gcc libc6-dev libgomp1 \
    && rm -rf /var/lib/apt/lists/*

COPY pyproject.toml setup.py constraints.txt README.md /src/
COPY hpcgnn /src/hpcgnn
COPY slurm /src/slurm
COPY tuning /src/tuning
RUN python3 -m venv /opt/hpcgnn \
    && /opt/hpcgnn/bin/pip install --no-cache-dir --constraint /src/constraints.txt /src \
    && rm -rf /src \
    && useradd --create-home --uid 1000 hpcgnn \
    && install -d -o hpcgnn /work

USER hpcgnn
WORKDIR /work
ENTRYPOINT ["/opt/hpcgnn/bin/hpcgnn"]
CMD ["--help"]
