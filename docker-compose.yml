x-database: &database
  KVERIFY_DATABASE_URL: postgresql://kverify@postgres:5432/kverify
  # Apart from the URL, so that no character in it needs escaping.
  PGPASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD to a secret of your choice}

x-kverify: &kverify
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  # Longer than KVERIFY_DRAIN_S.
  stop_grace_period: 35s

x-worker: &worker
  <<: *kverify
  environment: *database
  networks: [inner]
  depends_on:
    api: {condition: service_healthy}

services:
  postgres:
    image: postgres:15-bookworm
    restart: unless-stopped
    environment:
      POSTGRES_USER: kverify
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD to a secret of your choice}
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, kverify]
      interval: 2s
      retries: 30
    networks: [inner]
    volumes: ["database:/var/lib/postgresql/data"]

  api:
    <<: *kverify
    build: {context: ., target: api}
    environment:
      <<: *database
      KVERIFY_TOKEN: ${KVERIFY_TOKEN:?set KVERIFY_TOKEN to a secret of your choice}
    ports: ["127.0.0.1:8000:8000"]
    networks: [default, inner]
    depends_on:
      postgres: {condition: service_healthy}

  worker:
    <<: *worker
    build: {context: ., target: worker}

  gpu-worker:
    <<: *worker
    profiles: [gpu]
    build: {context: ., target: cuda-worker}
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: all, capabilities: [gpu]}

networks:
  inner: {internal: true}

volumes:
  database:
