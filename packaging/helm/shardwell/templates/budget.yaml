{{- $nodes := 0 }}
{{- range .Values.pools }}{{ $nodes = add $nodes .nodes }}{{ end }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "shardwell.name" . }}
  labels: {{- include "shardwell.labels" . | nindent 4 }}
spec:
  # Not maxUnavailable: that would not count a node whose only pod is gone.
  minAvailable: {{ sub $nodes 1 }}
  selector:
    matchLabels: {{- include "shardwell.labels" . | nindent 6 }}
