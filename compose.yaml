# One project with PostgreSQL. docs/operations.md says how to start it.
services:
  cueline:
    build: .
    restart: unless-stopped
    init: true
    depends_on:
      postgres:
        condition: service_healthy
    environment:
      CUELINE_STORE__URL: postgresql://cueline@postgres/cueline
      PGPASSWORD: ${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD, for example in a file named .env}
    env_file:
      - path: .env # It may also hold the passwords of cameras and brokers.
        required: false
    ports:
      - 127.0.0.1:8000:8000
    volumes:
      - project:/data

  postgres:
    image: docker.io/library/postgres:18
    restart: unless-stopped
    environment:
      POSTGRES_USER: cueline
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD, for example in a file named .env}
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, cueline]
      interval: 5s
      retries: 12
    volumes:
      - database:/var/lib/postgresql

volumes:
  project:
  database:
