image:
  # Build deploy/Containerfile and push it to a registry of your own.
  repository: registry.example/mcptap
  # The chart's appVersion, unless given.
  tag: ""
  pullSecrets: []

# The configuration file, with any of mcptap's settings. A change restarts the pod.
config:
  spool-limit: 1GiB
  # hec-url: https://splunk.example:8088
  # hec-token-file: /etc/mcptap/secret/hec-token

# An existing Secret, whose keys become files in /etc/mcptap/secret. Rotated ones are read again.
secret: ""

# An existing ConfigMap with the key baseline.json, which is followed as it changes.
baselineConfigMap: ""

# For the pod, such as those that make Prometheus scrape it.
podAnnotations:
  prometheus.io/scrape: "true"
  prometheus.io/port: "9627"
nodeSelector: {}
tolerations: []

# One replica, since a load balancer may send the two directions of a connection to different pods.
# For more traffic, install one release for each group of mirror sources.
receiver:
  enabled: true
  service:
    type: ClusterIP
    annotations: {}
  # The CIDRs of the mirror's senders. Whoever reaches the port can forge traffic, so an exposed Service needs them.
  allowedSources: []
  storage:
    size: 4Gi
    className: ""
  resources:
    requests: {cpu: 250m, memory: 256Mi}
    limits: {memory: 1Gi}

# One verdict over the taps that write to config.kafka-brokers; see docs/fleet.md.
judge:
  enabled: false
  # The second is there to take over. Replicas beyond the topic's partitions stand idle.
  replicas: 2
  # Flags for the judges alone, such as a sink that the receiver should not write to.
  args: []
  # Room for the copy of the baseline, and for the spool.
  stateSize: 4Gi
  resources:
    requests: {cpu: 500m, memory: 512Mi}
    limits: {memory: 2Gi}
