image:
  # Build it from the Dockerfile, and push it where the cluster can pull it.
  repository: shardwell
  # By default, the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent

# A Secret with the keys user and password, and optionally metrics-token.
secret: ""

# Values of zoneLabel. Node 0 goes to the first, node 1 to the second, and so on, round and round.
# Never change the list for a store that runs: volumes stay in their zones. If it is empty, all nodes are in one zone.
zones: []
zoneLabel: topology.kubernetes.io/zone

# To grow, add a pool at the end. Those before it must stay as they are.
pools:
  - nodes: 4
    drivesPerNode: 4
    driveSize: 100Gi
    storageClass: ""

# No two nodes on one machine. Turn it off only for a trial.
onePerMachine: true

# A Secret of the type kubernetes.io/tls. A renewed certificate is taken up with no restart.
tlsSecret: ""

# A pod knows its own full name without asking DNS.
clusterDomain: cluster.local

service:
  type: ClusterIP

# Further variables, such as SHARDWELL_PUBLIC_URL or SHARDWELL_TRUSTED_PROXY.
variables:
  SHARDWELL_LOG_FORMAT: json

resources:
  requests:
    cpu: 500m
    memory: 1Gi
tolerations: []
