# One container on a volume:   docker compose up -d
# The profiles `postgres` and `searxng` are described in docs/deployment.md.

x-citewell: &citewell
  build: .
  restart: unless-stopped
  init: true
  # Time for open requests to end, and for calls in flight to be recorded.
  stop_grace_period: 40s
  env_file:
    - path: .env
      required: false
  environment:
    CITEWELL_DATA_DIR: /data
    CITEWELL_API_KEYS: "${CITEWELL_API_KEYS:?create a key with  echo CITEWELL_API_KEYS=team:$$(openssl rand -hex 24) >> .env}"

services:
  citewell:
    <<: *citewell
    ports: ["8000:8000"]
    volumes: ["data:/data"]
    depends_on:
      postgres: {condition: service_healthy, required: false}

  worker:
    <<: *citewell
    profiles: [postgres]
    command: [worker]
    healthcheck: {disable: true}
    deploy: {replicas: 2}
    # Without a database URL, a worker would poll an empty SQLite file of its own.
    entrypoint: [sh, -c, ': "$${CITEWELL_DATABASE_URL:?see docs/deployment.md}" && exec citewell "$$0"']
    depends_on:
      postgres: {condition: service_healthy}

  postgres:
    profiles: [postgres]
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: citewell
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-}  # the image refuses to start without one
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, citewell]
      interval: 5s

  searxng:
    profiles: [searxng]
    image: searxng/searxng
    restart: unless-stopped
    environment:
      SEARXNG_SECRET: ${SEARXNG_SECRET:-ultrasecretkey}  # SearXNG refuses to start with this placeholder
    configs:
      - {source: searxng, target: /etc/searxng/settings.yml}

configs:
  searxng:
    content: |
      use_default_settings: true
      search:
        formats: [html, json]

volumes:
  data:
  postgres:
