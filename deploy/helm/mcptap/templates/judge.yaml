{{- if .Values.judge.enabled }}
{{- $labels := include "mcptap.labels" (list . "judge") }}
{{- $judge := .Values.judge }}
{{- if not (get .Values.config "kafka-brokers") }}
{{- fail "a judge reads the taps' topic, so config.kafka-brokers must be set" }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "mcptap.name" . }}-judge
  labels: {{- $labels | nindent 4 }}
spec:
  replicas: {{ $judge.replicas }}
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  template:
    metadata:
      labels: {{- $labels | nindent 8 }}
      annotations: {{- include "mcptap.podAnnotations" . | nindent 8 }}
    spec:
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- $labels | nindent 14 }}
      {{- include "mcptap.pod" . | nindent 6 }}
        # Kafka holds all that a judge must not lose.
        - name: state
          emptyDir: {sizeLimit: {{ quote $judge.stateSize }} }
      containers:
        - name: mcptap
          args: {{ toJson (prepend $judge.args "judge") }}
          ports:
            - {name: admin, containerPort: 9627}
          resources: {{ toJson $judge.resources }}
          {{- include "mcptap.container" . | nindent 10 }}
            # For the baseline commands, when they are run in this pod.
            - {name: TMPDIR, value: /var/lib/mcptap}
{{- end }}
