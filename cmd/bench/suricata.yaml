%YAML 1.1
---
# The least that Suricata can do and still see every listing: whole HTTP bodies, one rule, and only alerts written.
vars:
  address-groups:
    HOME_NET: any
  port-groups:
    HTTP_PORTS: any
app-layer:
  protocols:
    http2:
      enabled: yes
    http:
      enabled: yes
      libhtp:
        default-config:
          personality: IDS
          request-body-limit: 0
          response-body-limit: 0
flow:
  memcap: 1gb
stream:
  checksum-validation: no
  memcap: 1gb
  reassembly:
    depth: 0
    memcap: 2gb
outputs:
  - eve-log:
      enabled: yes
      filename: eve.json
      filetype: regular
      types:
        - alert:
            metadata: no
logging:
  default-log-level: error
  outputs:
    - console:
        enabled: yes
stats:
  enabled: no
unix-command:
  enabled: no
# For live capture, a ring of about the size of mcptap's.
af-packet:
  - interface: tap
    cluster-id: 99
    cluster-type: cluster_flow
    ring-size: 10000
    threads: 1
    tpacket-v3: yes
    use-mmap: yes
