# Postgres with the demo's sample data, a one-off `basalt init`, and the engine.
# docs/operations.md explains it.
name: basalt

x-basalt: &basalt
  build: .
  volumes:
    - basalt-home:/var/lib/basalt
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  postgres:
    image: postgres:18
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password for the superuser}
      OWNER_PASSWORD: ${OWNER_PASSWORD:?choose a password for the owner of the tables}
    configs:
      - source: first-start
        target: /docker-entrypoint-initdb.d/crm.sql
    volumes:
      - postgres-data:/var/lib/postgresql
      - ./src/cli/demo/crm.sql:/sample/crm.sql:ro
    healthcheck:
      # Over TCP, which stays closed until the sample data is in.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, postgres]
      interval: 2s
      retries: 30
    restart: unless-stopped

  # The only service of Basalt's that gets the owner's password.
  init:
    <<: *basalt
    command: >
      init --yes --agent assistant --write leads,lead_notes --read plans
      --listen 0.0.0.0:6543 --pages 0.0.0.0:8787 --allow-plaintext
    environment:
      BASALT_ADMIN_DATABASE_URL: postgresql://crm_owner@postgres/crm
      PGPASSWORD: ${OWNER_PASSWORD:?choose a password for the owner of the tables}
    healthcheck:
      disable: true
    depends_on:
      postgres:
        condition: service_healthy

  engine:
    <<: *basalt
    command: serve --log-format json
    ports:
      # There is no TLS, so only this machine may connect.
      - 127.0.0.1:6543:6543
      - 127.0.0.1:8787:8787
    healthcheck:
      test: [CMD, basalt, status]
      interval: 30s
      timeout: 20s
      start_period: 10s
    depends_on:
      init:
        condition: service_completed_successfully
    stop_grace_period: 30s
    restart: unless-stopped

configs:
  first-start:
    content: |
      \getenv password OWNER_PASSWORD
      create role crm_owner login createrole password :'password';
      create database crm owner crm_owner;
      \connect crm crm_owner
      \include /sample/crm.sql

volumes:
  basalt-home:
  postgres-data:
