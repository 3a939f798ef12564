{{- define "shardwell.name" -}}
{{ .Release.Name | trunc 40 | trimSuffix "-" }}
{{- end }}

{{- define "shardwell.labels" -}}
app.kubernetes.io/name: shardwell
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* One argument of `serve` for each pool. Nodes are numbered through all pools. */}}
{{- define "shardwell.pools" -}}
{{- $name := include "shardwell.name" . }}
{{- $scheme := ternary "https" "http" (ne .Values.tlsSecret "") }}
{{- $first := 0 }}
{{- range .Values.pools }}
{{- if or (lt (int .nodes) 2) (lt (int .drivesPerNode) 1) }}
{{- fail "each pool needs 2 or more nodes, and 1 or more drivesPerNode" }}
{{- end }}
{{- $last := sub (add $first .nodes) 1 }}
{{- $drives := ternary "1" (printf "{1...%d}" (int .drivesPerNode)) (eq (int .drivesPerNode) 1) }}
{{- printf "%s://%s-{%d...%d}-0.%s-nodes.%s.svc.%s:9000/data/d%s " $scheme $name $first $last $name $.Release.Namespace $.Values.clusterDomain $drives }}
{{- $first = add $last 1 }}
{{- end }}
{{- end }}
