# A server for many jobs, with its records in PostgreSQL and its weights in SeaweedFS, an S3 store.
# docs/operating.md says how to make the two secrets and start it.
name: covey

x-hardened: &hardened
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  tmpfs: ["/tmp:mode=1777"]

services:
  server:
    <<: *hardened
    build: { context: .., dockerfile: deploy/Dockerfile }
    # The shell reads the secrets, so that "docker inspect" does not show them.
    entrypoint:
      - sh
      - -ec
      - |
        PGPASSWORD=$$(cat /run/secrets/database-password)
        AWS_SECRET_ACCESS_KEY=$$(cat /run/secrets/blobs-key)
        export PGPASSWORD AWS_SECRET_ACCESS_KEY
        exec covey "$$@"
      - sh
    command:
      - server
      - --out=/var/lib/covey/server
      - --listen=0.0.0.0:7433
      - --database=postgres://covey@database/covey
      - --blobs=s3://covey/blobs
    environment:
      AWS_ACCESS_KEY_ID: covey
      AWS_ENDPOINT_URL_S3: http://blobs:8333
    secrets: [database-password, blobs-key]
    ports: ["7433:7433"]
    networks: [default, storage]
    volumes:
      - server:/var/lib/covey
      - ./jobs:/jobs:ro
    depends_on:
      database: { condition: service_healthy }
      blobs: { condition: service_healthy }

  database:
    <<: *hardened
    image: postgres:18-bookworm
    user: postgres
    environment:
      POSTGRES_USER: covey
      POSTGRES_PASSWORD_FILE: /run/secrets/database-password
    secrets: [database-password]
    networks: [storage]
    volumes: ["database:/var/lib/postgresql"]
    tmpfs: ["/tmp:mode=1777", "/var/run/postgresql:mode=1777"]
    healthcheck:
      # Over TCP, since the image's first start runs a temporary server on the socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=covey]
      interval: 10s
      start_period: 60s

  blobs:
    <<: *hardened
    image: chrislusf/seaweedfs:4.18
    user: seaweed
    init: true
    # Only the S3 gateway asks for a key, so the other parts listen on loopback. The loop makes the bucket.
    entrypoint:
      - sh
      - -ec
      - |
        AWS_SECRET_ACCESS_KEY=$$(cat /run/secrets/blobs-key)
        test -n "$$AWS_SECRET_ACCESS_KEY" || { echo 'secrets/blobs-key is empty.' >&2; exit 2; }
        export AWS_SECRET_ACCESS_KEY
        until curl --fail --silent --output /dev/null http://127.0.0.1:8888/buckets/covey/; do
          echo s3.bucket.create -name covey | timeout 20 weed shell -master=127.0.0.1:9333 || true
          sleep 2
        done &
        exec weed -logtostderr server -dir=/data -ip=127.0.0.1 -ip.bind=127.0.0.1 -volume.max=0 \
          -master.volumeSizeLimitMB=1024 -master.telemetry=false -s3 -s3.ip.bind=0.0.0.0 -s3.port.iceberg=0
    environment:
      AWS_ACCESS_KEY_ID: covey
    secrets: [blobs-key]
    networks: [storage]
    volumes: ["blobs:/data"]
    stop_grace_period: 30s
    healthcheck:
      test:
        - CMD-SHELL
        - curl --fail --silent http://127.0.0.1:8333/healthz && curl --fail --silent --output /dev/null http://127.0.0.1:8888/buckets/covey/
      interval: 10s
      start_period: 60s

networks:
  storage: { internal: true }

volumes:
  server:
  database:
  blobs:

secrets:
  database-password: { file: ./secrets/database-password }
  blobs-key: { file: ./secrets/blobs-key }
