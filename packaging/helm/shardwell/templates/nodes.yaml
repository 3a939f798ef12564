{{- /* A StatefulSet has one template for all its pods, so each node has its own, and with it its zone. */}}
{{- $name := include "shardwell.name" . }}
{{- $secret := required "set secret to the name of a Secret with the keys user and password" .Values.secret }}
{{- $scheme := ternary "HTTPS" "HTTP" (ne .Values.tlsSecret "") }}
{{- $number := 0 }}
{{- range $pool := .Values.pools }}
{{- range until (int $pool.nodes) }}
{{- $zone := "default" }}
{{- if $.Values.zones }}
{{- $zone = index $.Values.zones (mod $number (len $.Values.zones)) }}
{{- end }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}-{{ $number }}
  labels: {{- include "shardwell.labels" $ | nindent 4 }}
spec:
  replicas: 1
  serviceName: {{ $name }}-nodes
  # Or an upgrade would stop all nodes at once.
  updateStrategy:
    type: OnDelete
  selector:
    matchLabels:
      {{- include "shardwell.labels" $ | nindent 6 }}
      shardwell/node: {{ $number | quote }}
  template:
    metadata:
      labels:
        {{- include "shardwell.labels" $ | nindent 8 }}
        shardwell/node: {{ $number | quote }}
    spec:
      automountServiceAccountToken: false
      # A Service's variables could be taken for settings.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 780
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      {{- if $.Values.zones }}
      nodeSelector:
        {{ $.Values.zoneLabel }}: {{ $zone | quote }}
      {{- end }}
      {{- if $.Values.onePerMachine }}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {{- include "shardwell.labels" $ | nindent 18 }}
      {{- end }}
      tolerations: {{ toJson $.Values.tolerations }}
      containers:
        - name: shardwell
          image: "{{ $.Values.image.repository }}:{{ $.Values.image.tag | default $.Chart.AppVersion }}"
          imagePullPolicy: {{ $.Values.image.pullPolicy }}
          args: [serve]
          env:
            - name: SHARDWELL_POOLS
              value: {{ include "shardwell.pools" $ | trim | quote }}
            - name: SHARDWELL_ADDRESS
              value: ":9000"
            - name: SHARDWELL_ZONE
              value: {{ $zone | quote }}
            {{- range $variable, $key := dict "ROOT_USER" "user" "ROOT_PASSWORD" "password" "METRICS_TOKEN" "metrics-token" }}
            - name: SHARDWELL_{{ $variable }}
              valueFrom:
                secretKeyRef:
                  name: {{ $secret | quote }}
                  key: {{ $key }}
                  optional: {{ eq $key "metrics-token" }}
            {{- end }}
            {{- if $.Values.tlsSecret }}
            - name: SHARDWELL_TLS_CERT
              value: /etc/shardwell/tls/tls.crt
            - name: SHARDWELL_TLS_KEY
              value: /etc/shardwell/tls/tls.key
            {{- end }}
            {{- range $variable, $value := $.Values.variables }}
            - name: {{ $variable }}
              value: {{ $value | quote }}
            {{- end }}
          ports:
            - name: s3
              containerPort: 9000
            - name: console
              containerPort: 9001
          livenessProbe:
            httpGet: { path: /minio/health/live, port: s3, scheme: {{ $scheme }} }
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /minio/health/ready, port: s3, scheme: {{ $scheme }} }
            periodSeconds: 5
            timeoutSeconds: 5
          resources: {{ toJson $.Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: state
              mountPath: /var/lib/shardwell
            {{- range untilStep 1 (int (add1 $pool.drivesPerNode)) 1 }}
            - name: d{{ . }}
              mountPath: /data/d{{ . }}
            {{- end }}
            {{- if $.Values.tlsSecret }}
            - name: tls
              mountPath: /etc/shardwell/tls
              readOnly: true
            {{- end }}
      volumes:
        - name: state
          emptyDir: {}
        {{- if $.Values.tlsSecret }}
        - name: tls
          secret:
            secretName: {{ $.Values.tlsSecret | quote }}
        {{- end }}
  volumeClaimTemplates:
    {{- range untilStep 1 (int (add1 $pool.drivesPerNode)) 1 }}
    - metadata:
        name: d{{ . }}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $pool.storageClass }}
        storageClassName: {{ . | quote }}
        {{- end }}
        resources:
          requests:
            storage: {{ required "each pool needs a driveSize" $pool.driveSize }}
    {{- end }}
{{- $number = add1 $number }}
{{- end }}
{{- end }}
