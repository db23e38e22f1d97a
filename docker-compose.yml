# Ingot with PostgreSQL. See docs/server.md.
#   docker compose up --detach --wait
#   docker compose exec ingot cat /var/lib/ingot/admin.token
services:
  ingot:
    build: .
    restart: unless-stopped
    init: true
    # DHCP broadcasts do not cross Docker's bridge.
    network_mode: host
    cap_drop: [ALL]
    cap_add:
      - NET_BIND_SERVICE # DHCP and TFTP have ports below 1024
      - NET_RAW # ties each of their sockets to one interface
      - NET_ADMIN # puts a Network's address on its interface, if asked to
    environment:
      DATABASE_URL: postgresql://ingot@localhost/ingot?host=/run/postgresql
    volumes:
      - data:/var/lib/ingot
      - database-socket:/run/postgresql
    depends_on:
      database:
        condition: service_healthy
    healthcheck:
      test: [CMD, node, -e, "fetch('http://127.0.0.1:42114/readyz').then((reply) => process.exit(reply.ok ? 0 : 1))"]
      interval: 10s
      start_period: 30s

  database:
    # No newer than the pg_dump in Ingot's image, or `ingot backup` fails.
    image: postgres:15
    restart: unless-stopped
    # Reached only through the socket in the shared volume, so there is no password to keep.
    network_mode: none
    environment:
      POSTGRES_USER: ingot
      POSTGRES_HOST_AUTH_METHOD: trust
    volumes:
      - database:/var/lib/postgresql/data
      - database-socket:/run/postgresql
    healthcheck:
      # Over loopback, because the temporary server of the first start listens on the socket only.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=ingot]
      interval: 5s
      start_period: 30s

volumes:
  data:
  database:
  database-socket:
