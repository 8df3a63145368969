# All of Sendy on one machine. It needs `.env` and `tls/` beside it: see docs/deployment.md.
name: sendy

x-addresses: &addresses
  SENDY_INTAKE_ADDRESS: intake:50051
  SENDY_BILLING_ADDRESS: billing:50051
  SENDY_SUPPRESSION_ADDRESS: suppression:50051
  SENDY_DISPATCHER_ADDRESS: dispatcher:50051
  SENDY_WEBHOOKS_ADDRESS: webhooks:50051
  SENDY_CONSOLE_ADDRESS: console:8082
  SENDY_CONSOLE_ADMIN_ADDRESS: console:8081

x-databases:
  - &intake-database
    SENDY_INTAKE_DATABASE_URL: postgresql://sendy:${POSTGRES_PASSWORD:?}@postgres/intake
  - &billing-database
    SENDY_BILLING_DATABASE_URL: postgresql://sendy:${POSTGRES_PASSWORD:?}@postgres/billing
  - &suppression-database
    SENDY_SUPPRESSION_DATABASE_URL: postgresql://sendy:${POSTGRES_PASSWORD:?}@postgres/suppression
  - &webhooks-database
    SENDY_WEBHOOKS_DATABASE_URL: postgresql://sendy:${POSTGRES_PASSWORD:?}@postgres/webhooks

x-tls: &tls
  SENDY_TLS_CERT: /tls/tls.crt
  SENDY_TLS_KEY: /tls/tls.key

x-environment: &environment
  <<: *addresses
  SENDY_GRPC_LISTEN: 0.0.0.0:50051
  SENDY_METRICS_LISTEN: 0.0.0.0:9090
  SENDY_KAFKA: kafka:9092

x-hardened: &hardened
  user: "10001:10001"
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-command: &command
  <<: *hardened
  image: sendy
  pull_policy: never

x-service: &service
  <<: *command
  env_file: .env
  restart: unless-stopped
  stop_grace_period: 30s
  deploy: {replicas: 2}
  depends_on:
    migrate: {condition: service_completed_successfully}
  healthcheck:
    # With no space in it, where Podman would split it.
    test: [CMD, python, -c, "__import__('socket').create_connection(('127.0.0.1',50051))"]
    interval: 10s
    start_period: 60s

services:
  postgres:
    image: postgres:17
    command: [postgres, --max_connections=200, --shared_buffers=512MB, --max_wal_size=4GB, --autovacuum_naptime=15s]
    restart: unless-stopped
    shm_size: 256m
    environment:
      POSTGRES_USER: sendy
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
    ports: ["127.0.0.1:5432:5432"]  # for backups and restores
    volumes:
      - postgres:/var/lib/postgresql/data
      - ./databases.sql:/docker-entrypoint-initdb.d/databases.sql:ro
    healthcheck:
      # Over TCP, which stays closed until the databases have been made.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=sendy]
      interval: 2s
      start_period: 60s

  kafka:
    image: apache/kafka:4.4.0
    restart: unless-stopped
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@127.0.0.1:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_LISTENERS: PLAINTEXT://:9092,HOST://:9094,CONTROLLER://127.0.0.1:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092,HOST://127.0.0.1:9094
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,HOST:PLAINTEXT
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_LOG_FLUSH_INTERVAL_MESSAGES: 1  # with no second copy, a power cut would lose what is not yet on disk
    ports: ["127.0.0.1:9094:9094"]  # for restores
    volumes: ["kafka:/var/lib/kafka/data"]

  migrate:
    <<: *command
    build: {context: ../.., dockerfile: deploy/Dockerfile}
    command: [migrate]
    environment:
      <<: [*intake-database, *billing-database, *suppression-database, *webhooks-database]
    depends_on:
      postgres: {condition: service_healthy}

  intake:
    <<: *service
    command: [serve, intake]
    environment:
      <<: [*environment, *intake-database]

  billing:
    <<: *service
    command: [serve, billing]
    environment:
      <<: [*environment, *billing-database]

  suppression:
    <<: *service
    command: [serve, suppression]
    environment:
      <<: [*environment, *suppression-database]

  webhooks:
    <<: *service
    command: [serve, webhooks]
    environment:
      <<: [*environment, *webhooks-database]

  console:
    <<: *service
    command: [serve, console]
    environment:
      <<: *environment
      SENDY_CONSOLE_LISTEN: 0.0.0.0:8082
      SENDY_CONSOLE_ADMIN_LISTEN: 0.0.0.0:8081

  dispatcher:
    <<: *service
    command: [serve, dispatcher]
    deploy: {replicas: 1}  # only one container can have a port of the host
    stop_grace_period: 60s  # to finish its sends, and report them
    environment:
      <<: [*environment, *tls]
      SENDY_BOUNCE_LISTEN: ${SENDY_BOUNCE_DOMAIN:+0.0.0.0:2526}
    ports: ["25:2526"]
    networks: [default, mail]
    volumes: ["./tls:/tls:ro"]
    depends_on:
      # So that intake stops after it, and takes its last reports.
      intake: {condition: service_started}

  smtp-edge:
    <<: *service
    command: [serve, smtp-edge]
    deploy: {replicas: 1}
    environment:
      <<: [*environment, *tls]
      SENDY_SMTP_LISTEN: 0.0.0.0:2525
      SENDY_SMTPS_LISTEN: 0.0.0.0:2465
    ports: ["587:2525", "465:2465"]
    volumes: ["./tls:/tls:ro"]

  envoy-config:
    <<: *command
    command: [envoy-config, --output, /run/envoy/envoy.yaml]
    environment:
      <<: *addresses
      # Behind a proxy that ends TLS, `.env` leaves the first two empty and sets the third.
      SENDY_TLS_CERT: ${SENDY_TLS_CERT-/tls/tls.crt}
      SENDY_TLS_KEY: ${SENDY_TLS_KEY-/tls/tls.key}
      SENDY_HTTP_ALLOW_CLEARTEXT: ${SENDY_HTTP_ALLOW_CLEARTEXT:-false}
      SENDY_ENVOY_ADMIN_LISTEN: 0.0.0.0:8081
    volumes: ["./tls:/tls:ro", "envoy:/run/envoy"]

  envoy:
    <<: *hardened
    image: envoyproxy/envoy:v1.40.2
    command: [envoy, --config-path, /run/envoy/envoy.yaml, --disable-hot-restart, --log-level, warn]
    restart: unless-stopped
    ports: ["443:8080", "8443:8082", "127.0.0.1:8081:8081"]
    volumes: ["./tls:/tls:ro", "envoy:/run/envoy:ro"]
    depends_on:
      envoy-config: {condition: service_completed_successfully, restart: true}

  # For sending with no provider: see docs/postfix.md. Its master process must run as root.
  postfix:
    profiles: [postfix]
    build: ../postfix
    restart: unless-stopped
    command:
      - myhostname=${SENDY_HOSTNAME:-}
      - sendy_bounce_domain=${SENDY_BOUNCE_DOMAIN:-}
      - sendy_bounce_port=[dispatcher]:2526
      - inet_interfaces=all
      - mynetworks=!172.30.25.1 172.30.25.0/28  # the `mail` network, less the host
    security_opt: ["no-new-privileges:true"]
    networks: [mail, delivery]  # and no published port, so only the dispatcher reaches it
    volumes: ["postfix:/var/spool/postfix"]

networks:
  mail: {internal: true, ipam: {config: [{subnet: 172.30.25.0/28, gateway: 172.30.25.1}]}}
  delivery:

volumes:
  postfix:
  postgres:
  kafka:
  envoy:
