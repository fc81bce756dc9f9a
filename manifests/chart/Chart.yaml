apiVersion: v2
name: churnguard
description: An admission webhook that stops reconcile loops at the API server
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.31.0-0"
