# Three nodes behind one load balancer. 'make compose' creates the secrets in .env and starts it.
name: warren

x-node: &node
  image: warren
  pull_policy: never
  restart: unless-stopped
  stop_grace_period: 30s
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  environment:
    WARREN_JOIN: n1,n2,n3
    WARREN_BOOTSTRAP_EXPECT: "3"
    WARREN_PROXY_PROTOCOL_FROM: ${WARREN_NETWORK:-10.213.77}.2
    WARREN_CLUSTER_SECRET: ${WARREN_CLUSTER_SECRET:?run deploy/new-secrets.sh deploy/compose/.env}
    WARREN_CLUSTER_SECRET_ALT: ${WARREN_CLUSTER_SECRET_ALT:-}
    WARREN_DEFAULT_USER: ${WARREN_DEFAULT_USER:?run deploy/new-secrets.sh deploy/compose/.env}
    WARREN_DEFAULT_PASS: ${WARREN_DEFAULT_PASS:?run deploy/new-secrets.sh deploy/compose/.env}
    # For 'docker compose exec n1 warren status'.
    WARREN_USER: ${WARREN_DEFAULT_USER}
    WARREN_PASSWORD: ${WARREN_DEFAULT_PASS}
  healthcheck:
    test: [CMD, warren, ready]
    interval: 2s
    timeout: 6s
    start_period: 1m

services:
  n1:
    <<: *node
    # One build serves all three.
    build: {context: ../.., dockerfile: deploy/Dockerfile}
    hostname: n1
    volumes: ["n1:/var/lib/warren"]
  n2:
    <<: *node
    hostname: n2
    volumes: ["n2:/var/lib/warren"]
  n3:
    <<: *node
    hostname: n3
    volumes: ["n3:/var/lib/warren"]

  balancer:
    image: haproxy:3.2-alpine
    command: [haproxy, -db, -f, /usr/local/etc/haproxy/haproxy.cfg]
    restart: unless-stopped
    # Its usual signal waits for every client to leave, which AMQP clients never do.
    stop_signal: SIGTERM
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    depends_on: [n1, n2, n3]
    volumes: ["./haproxy.cfg:/usr/local/etc/haproxy/haproxy.cfg:ro"]
    ports:
      - ${WARREN_LISTEN:-127.0.0.1}:5672:5672
      - ${WARREN_LISTEN:-127.0.0.1}:15672:15672
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:15672/readyz"]
      interval: 2s
      start_period: 1m
    networks:
      default:
        # Fixed, because the nodes believe a PROXY header from this address alone.
        ipv4_address: ${WARREN_NETWORK:-10.213.77}.2

networks:
  default:
    ipam:
      config:
        - subnet: ${WARREN_NETWORK:-10.213.77}.0/24
          gateway: ${WARREN_NETWORK:-10.213.77}.1
          ip_range: ${WARREN_NETWORK:-10.213.77}.128/25

volumes:
  n1:
  n2:
  n3:
