apiVersion: v2
name: mcptap
description: Receives a VXLAN mirror of MCP traffic and reports changed tools
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.29.0-0"
