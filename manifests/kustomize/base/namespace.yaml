apiVersion: v1
kind: Namespace
metadata:
  name: churnguard
  labels:
    pod-security.kubernetes.io/enforce: restricted
