apiVersion: v2
name: shardwell
description: An erasure-coded, S3-compatible object store
type: application
version: 0.1.0
appVersion: 0.1.0
