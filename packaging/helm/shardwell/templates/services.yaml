apiVersion: v1
kind: Service
metadata:
  name: {{ include "shardwell.name" . }}-nodes
  labels: {{- include "shardwell.labels" . | nindent 4 }}
spec:
  clusterIP: None
  # Nodes must find each other before any is ready.
  publishNotReadyAddresses: true
  selector: {{- include "shardwell.labels" . | nindent 4 }}
  ports:
    - { name: s3, port: 9000 }
    - { name: console, port: 9001 }
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "shardwell.name" . }}
  labels: {{- include "shardwell.labels" . | nindent 4 }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "shardwell.labels" . | nindent 4 }}
  ports:
    - { name: s3, port: 9000 }
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "shardwell.name" . }}-console
  labels: {{- include "shardwell.labels" . | nindent 4 }}
spec:
  # A session is known only to the node that began it.
  sessionAffinity: ClientIP
  sessionAffinityConfig:
    clientIP: { timeoutSeconds: 43200 }
  # The console says why a store is not ready.
  publishNotReadyAddresses: true
  selector: {{- include "shardwell.labels" . | nindent 4 }}
  ports:
    - { name: console, port: 9001 }
