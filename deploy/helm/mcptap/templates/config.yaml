apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "mcptap.name" . }}
  labels: {{- include "mcptap.labels" (list . "config") | nindent 4 }}
data:
  mcptap.yaml: |
    {{- toYaml .Values.config | nindent 4 }}
