# An MCP server with mcptap beside it. docs/deploy.md explains each choice. Needs Kubernetes 1.29 or later.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: notes
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: notes}
  template:
    metadata:
      labels: {app.kubernetes.io/name: notes}
      annotations:
        kubectl.kubernetes.io/default-container: server
        prometheus.io/scrape: "true"
        prometheus.io/port: "9627"
    spec:
      # A Service named mcptap-server would otherwise set MCPTAP_SERVER_PORT.
      enableServiceLinks: false
      # The tap stops after the server, and then drains its spool for up to 20 seconds.
      terminationGracePeriodSeconds: 50
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: server
          image: &server-image registry.example/notes:1.4.0
          ports:
            - {name: mcp, containerPort: 8080}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
      initContainers:
        - name: mcptap
          image: registry.example/mcptap:0.1.0
          restartPolicy: Always
          args:
            - run
            - --sidecar
            # Behind a mesh use lo, which carries the plaintext leg.
            - --interface=any
            - --ports=8080
            - --server-port=8080
            - --server-name=notes
            - --sensor=$(POD_NAMESPACE)/notes
            - --admin-listen=[$(POD_IP)]:9627
            - --baseline=/etc/mcptap/baseline/baseline.json
            - --state=/var/lib/mcptap
            # With these bounds the state directory stays under the volume's limit, and memory under the container's.
            - --spool-limit=256MiB
            - --max-definitions=100000
            - --max-connections=20000
            - --max-buffered=64MiB
          env:
            - {name: MCPTAP_DEPLOY_VERSION, value: *server-image}
            - {name: MCPTAP_HEC_URL, value: "https://splunk.example:8088"}
            - {name: MCPTAP_HEC_TOKEN_FILE, value: /etc/mcptap/hec/token}
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
            - name: POD_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
          ports:
            - {name: mcptap, containerPort: 9627}
          # Holds the server back until capture is open, or has failed. Add no other probe: a sidecar's counts for its pod.
          startupProbe:
            httpGet: {path: /healthz, port: 9627}
            periodSeconds: 1
            failureThreshold: 60
          resources:
            requests: {cpu: 10m, memory: 128Mi}
            limits: {memory: 512Mi}
          securityContext:
            runAsUser: 65532
            runAsGroup: 65532
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL], add: [NET_RAW]}
          volumeMounts:
            - {name: mcptap-state, mountPath: /var/lib/mcptap}
            - {name: mcptap-baseline, mountPath: /etc/mcptap/baseline, readOnly: true}
            - {name: mcptap-hec, mountPath: /etc/mcptap/hec, readOnly: true}
      volumes:
        - name: mcptap-state
          emptyDir: {sizeLimit: 2Gi}
        # Optional, so that the pod starts without them. The tap waits for both.
        - name: mcptap-baseline
          configMap: {name: mcptap-baseline, optional: true}
        - name: mcptap-hec
          secret: {secretName: mcptap-hec, optional: true}
