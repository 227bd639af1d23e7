{{- if .Values.receiver.enabled }}
{{- $name := printf "%s-receiver" (include "mcptap.name" .) }}
{{- $labels := include "mcptap.labels" (list . "receiver") }}
{{- $receiver := .Values.receiver }}
{{- if and (ne $receiver.service.type "ClusterIP") (not $receiver.allowedSources) }}
{{- fail "receiver.allowedSources must list the mirror's senders when the Service is reachable from outside the cluster" }}
{{- end }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
spec:
  replicas: 1
  serviceName: {{ $name }}
  # Lets an upgrade replace a pod that a bad configuration keeps from starting.
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  template:
    metadata:
      labels: {{- $labels | nindent 8 }}
      annotations: {{- include "mcptap.podAnnotations" . | nindent 8 }}
    spec:
      {{- include "mcptap.pod" . | nindent 6 }}
      containers:
        - name: mcptap
          args: [run, "--vxlan-listen=:4789"]
          ports:
            - {name: vxlan, containerPort: 4789, protocol: UDP}
            - {name: admin, containerPort: 9627}
          resources: {{ toJson $receiver.resources }}
          {{- include "mcptap.container" . | nindent 10 }}
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $receiver.storage.className }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests:
            storage: {{ $receiver.storage.size }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
  annotations: {{ toJson $receiver.service.annotations }}
spec:
  type: {{ $receiver.service.type }}
  {{- if ne $receiver.service.type "ClusterIP" }}
  # Keeps the senders' addresses, which the NetworkPolicy matches.
  externalTrafficPolicy: Local
  {{- end }}
  {{- if eq $receiver.service.type "LoadBalancer" }}
  loadBalancerSourceRanges: {{ toJson $receiver.allowedSources }}
  {{- end }}
  selector: {{- $labels | nindent 4 }}
  ports:
    - {name: vxlan, port: 4789, protocol: UDP}
{{- with $receiver.allowedSources }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- $labels | nindent 6 }}
  ingress:
    - ports: [{port: 9627}]
    - ports: [{port: 4789, protocol: UDP}]
      from:
        {{- range . }}
        - ipBlock:
            cidr: {{ quote . }}
        {{- end }}
{{- end }}
{{- end }}
