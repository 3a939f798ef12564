# Four nodes of four drives on one machine, for trying a cluster out. Node 1 has S3 on port 9000 and the console on 9001.
name: shardwell

x-node: &node
  build: ..
  restart: unless-stopped
  stop_grace_period: 13m
  ulimits:
    nofile: 65536
  environment:
    SHARDWELL_POOLS: http://node{1...4}:9000/data/d{1...4}
    SHARDWELL_ROOT_USER: ${SHARDWELL_ROOT_USER:?choose a root user}
    SHARDWELL_ROOT_PASSWORD: ${SHARDWELL_ROOT_PASSWORD:?choose a long, random root password}
    SHARDWELL_METRICS_TOKEN: ${SHARDWELL_METRICS_TOKEN:-}
    SHARDWELL_PUBLIC_URL: http://127.0.0.1:9000
  healthcheck:
    test: [CMD, curl, --fail, --silent, "http://127.0.0.1:9000/minio/health/ready"]
    interval: 10s
    start_period: 1m

services:
  node1:
    <<: *node
    hostname: node1
    command: [serve, --zone, zone1]
    ports: ["127.0.0.1:9000:9000", "127.0.0.1:9001:9001"]
    volumes: ["node1-d1:/data/d1", "node1-d2:/data/d2", "node1-d3:/data/d3", "node1-d4:/data/d4"]
  node2:
    <<: *node
    hostname: node2
    command: [serve, --zone, zone2]
    ports: ["127.0.0.1:9100:9000", "127.0.0.1:9101:9001"]
    volumes: ["node2-d1:/data/d1", "node2-d2:/data/d2", "node2-d3:/data/d3", "node2-d4:/data/d4"]
  node3:
    <<: *node
    hostname: node3
    command: [serve, --zone, zone3]
    ports: ["127.0.0.1:9200:9000", "127.0.0.1:9201:9001"]
    volumes: ["node3-d1:/data/d1", "node3-d2:/data/d2", "node3-d3:/data/d3", "node3-d4:/data/d4"]
  node4:
    <<: *node
    hostname: node4
    command: [serve, --zone, zone4]
    ports: ["127.0.0.1:9300:9000", "127.0.0.1:9301:9001"]
    volumes: ["node4-d1:/data/d1", "node4-d2:/data/d2", "node4-d3:/data/d3", "node4-d4:/data/d4"]

volumes:
  node1-d1:
  node1-d2:
  node1-d3:
  node1-d4:
  node2-d1:
  node2-d2:
  node2-d3:
  node2-d4:
  node3-d1:
  node3-d2:
  node3-d3:
  node3-d4:
  node4-d1:
  node4-d2:
  node4-d3:
  node4-d4:
