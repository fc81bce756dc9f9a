a: &a {p: 0x1F, q: [Off, ~]}
b: {<<: [*a], p: !!str 1, p: 2}
c: |
  text
---
apiVersion: policy/v1
kind: PodDisruptionBudget
spec: {minAvailable: 50%, selector: {}}
---
{"apiVersion":"autoscaling/v2","kind":"HorizontalPodAutoscaler"} {"b":[]}
