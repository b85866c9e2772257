FROM python:3.12-slim-bookworm AS build
COPY pyproject.toml README.md /source/
COPY app /source/app
COPY ops /source/ops
RUN python -m venv /opt/kverify && /opt/kverify/bin/pip install --no-cache-dir /source

FROM python:3.12-slim-bookworm
RUN apt-get update \
    && apt-get install -y --no-install-recommends gcc g++ libseccomp2 \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home kverify \
    && install -d -o kverify -m 700 /data
COPY --from=build /opt/kverify /opt/kverify
USER kverify
ENV PATH=/opt/kverify/bin:$PATH KVERIFY_HOST=0.0.0.0 KVERIFY_DATA_DIR=/data
EXPOSE 8000
HEALTHCHECK --start-period=60s CMD ["python", "-c", "import httpx; httpx.get('http://127.0.0.1:8000/health', trust_env=False).raise_for_status()"]
CMD ["kverify", "serve"]
