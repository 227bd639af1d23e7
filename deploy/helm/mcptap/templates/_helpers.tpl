{{- define "mcptap.name" -}}
{{- ternary .Release.Name (printf "%s-mcptap" .Release.Name) (contains "mcptap" .Release.Name) | trunc 43 | trimSuffix "-" -}}
{{- end -}}

{{/* Takes the root context and a component's name, in a list. */}}
{{- define "mcptap.labels" -}}
app.kubernetes.io/name: mcptap
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end -}}

{{- define "mcptap.podAnnotations" -}}
{{- toYaml (merge (dict "checksum/config" (toYaml .Values.config | sha256sum)) .Values.podAnnotations) -}}
{{- end -}}

{{/* What every pod's spec has, down to the volumes, to which a workload may add. */}}
{{- define "mcptap.pod" -}}
automountServiceAccountToken: false
enableServiceLinks: false
imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
nodeSelector: {{ toJson .Values.nodeSelector }}
tolerations: {{ toJson .Values.tolerations }}
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
volumes:
  - name: config
    configMap:
      name: {{ include "mcptap.name" . }}
  {{- with .Values.secret }}
  - name: secret
    secret:
      secretName: {{ quote . }}
  {{- end }}
  {{- with .Values.baselineConfigMap }}
  - name: baseline
    configMap:
      name: {{ quote . }}
  {{- end }}
{{- end -}}

{{/* What every container has, down to the variables, to which a workload may add. It needs a volume "state" and a port "admin". */}}
{{- define "mcptap.container" -}}
image: {{ printf "%s:%s" .Values.image.repository (toString (.Values.image.tag | default .Chart.AppVersion)) | quote }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
startupProbe:
  httpGet: {path: /readyz, port: admin}
  periodSeconds: 2
  failureThreshold: 150
livenessProbe:
  httpGet: {path: /healthz, port: admin}
  timeoutSeconds: 5
volumeMounts:
  - {name: state, mountPath: /var/lib/mcptap}
  - {name: config, mountPath: /etc/mcptap/config, readOnly: true}
  {{- if .Values.secret }}
  - {name: secret, mountPath: /etc/mcptap/secret, readOnly: true}
  {{- end }}
  {{- if .Values.baselineConfigMap }}
  - {name: baseline, mountPath: /etc/mcptap/baseline, readOnly: true}
  {{- end }}
env:
  - {name: MCPTAP_CONFIG, value: /etc/mcptap/config/mcptap.yaml}
  - {name: MCPTAP_STATE, value: /var/lib/mcptap}
  - {name: MCPTAP_ADMIN_LISTEN, value: ":9627"}
  {{- if not .Values.config.sensor }}
  - {name: MCPTAP_SENSOR, value: "{{ .Release.Namespace }}/{{ include "mcptap.name" . }}"}
  {{- end }}
  {{- if .Values.baselineConfigMap }}
  - {name: MCPTAP_BASELINE, value: /etc/mcptap/baseline/baseline.json}
  {{- end }}
{{- end -}}
