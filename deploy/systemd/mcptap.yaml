# Every setting of `mcptap run` is a key here. After a change: mcptap config check --config /etc/mcptap/mcptap.yaml

# Either an interface, or vxlan-listen: ":4789".
interface: lo
# ports: [8080]

output: /var/log/mcptap/events.jsonl
# hec-url: https://splunk.example:8088
# hec-token-file: /etc/mcptap/hec-token   # root:mcptap, mode 0640

# baseline: /etc/mcptap/baseline.json

# servers:
#   - match: "*:8080/mcp"
#     name: notes
#     owner: platform
#     deploy_version: 1.4.0
