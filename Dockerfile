ARG PYTHON=python:3.12-slim-bookworm

FROM ${PYTHON} AS build
COPY pyproject.toml README.md /source/
COPY app /source/app
COPY kverify /source/kverify
COPY ops /source/ops
RUN python -m venv /opt/kverify && /opt/kverify/bin/pip install --no-cache-dir "/source[fleet]"

FROM build AS build-cuda
RUN /opt/kverify/bin/pip install --no-cache-dir "/source[fleet,cuda,torch]"

FROM ${PYTHON} AS base
RUN apt-get update \
    && apt-get install -y --no-install-recommends gcc g++ libseccomp2 \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 10001 kverify \
    && install -d -o kverify -m 700 /data
USER kverify
ENV PATH=/opt/kverify/bin:$PATH KVERIFY_DATA_DIR=/data

FROM base AS worker
COPY --from=build /opt/kverify /opt/kverify
HEALTHCHECK --start-period=120s CMD ["kverify", "worker", "--check"]
CMD ["kverify", "worker"]

# NVRTC and nvcc come from their wheels, and the NVIDIA Container Toolkit brings the host's driver.
FROM base AS cuda-worker
COPY --from=build-cuda /opt/kverify /opt/kverify
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
HEALTHCHECK --start-period=120s CMD ["kverify", "worker", "--check"]
CMD ["kverify", "worker"]

# Last, so that it is the default. With no database URL it runs jobs itself.
FROM base AS api
COPY --from=build /opt/kverify /opt/kverify
ENV KVERIFY_HOST=0.0.0.0 KVERIFY_PORT=8000
EXPOSE 8000
HEALTHCHECK --start-period=60s CMD ["python", "-c", "import httpx, os; httpx.get('http://127.0.0.1:' + os.environ['KVERIFY_PORT'] + '/ready', trust_env=False).raise_for_status()"]
CMD ["kverify", "serve"]
