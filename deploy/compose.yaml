# Three nodes behind HAProxy. docs/scaling.md says what to set first.
name: erc-stream

x-node: &node
  build: ..
  restart: unless-stopped
  stop_grace_period: 16m
  networks: [inside]
  environment:
    ERC_MQTT: mqtt://broker:1883
    ERC_CLUSTER: main
    ERC_MAX_CALLS: "50"
    ERC_DRAIN_SECONDS: "900"
    ERC_SEND_TOKEN: ${ERC_SEND_TOKEN:?make one with erc-stream token}
    ERC_WATCH_TOKEN: ${ERC_WATCH_TOKEN:?make one with erc-stream token}
    ERC_TWILIO_TOKEN:
    ERC_GENESYS_KEY:
    ERC_GENESYS_SECRET:
    ERC_WEBHOOK:
    ERC_WEBHOOK_SECRET:
    ERC_DASHBOARD_URL:
  depends_on: [broker]

services:
  node1: *node
  node2: *node
  node3: *node
  broker:
    image: eclipse-mosquitto:2
    restart: unless-stopped
    networks: [inside]
    volumes: ["./mosquitto.conf:/mosquitto/config/mosquitto.conf:ro"]
  proxy:
    image: haproxy:lts
    restart: unless-stopped
    # The image's own user could not read a private PEM file; see ERC_USER in haproxy.cfg.
    user: root
    # The image stops softly, so calls go on while the nodes drain. With `depends_on`, the nodes
    # would not begin to drain until the last dashboard had left.
    stop_grace_period: 16m
    networks: [inside, default]
    ports: ["443:8443"]
    environment:
      ERC_USER: haproxy
      ERC_BIND: ":8443"
      ERC_TLS_PEM: /run/secrets/certificate
      ERC_NODE_1: node1:8765
      ERC_NODE_2: node2:8765
      ERC_NODE_3: node3:8765
    secrets: [certificate]
    volumes: ["./haproxy.cfg:/usr/local/etc/haproxy/haproxy.cfg:ro"]

networks:
  inside:
    internal: ${ERC_ISOLATED:-true}  # webhooks need false

secrets:
  certificate:
    file: ${ERC_TLS_PEM:?a PEM file with the certificate chain and its key}
