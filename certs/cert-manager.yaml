# A private CA and a serving certificate for churnguard in the namespace `churnguard`.
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {name: churnguard-root, namespace: churnguard}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: churnguard-ca, namespace: churnguard}
spec:
  isCA: true
  commonName: churnguard CA
  secretName: churnguard-ca
  duration: 87600h
  # With the same key, certificates from before a renewal stay valid after it.
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Never}
  issuerRef: {name: churnguard-root}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {name: churnguard-ca, namespace: churnguard}
spec:
  ca: {secretName: churnguard-ca}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: churnguard-serving, namespace: churnguard}
spec:
  secretName: churnguard-serving
  dnsNames: [churnguard.churnguard.svc]
  usages: [digital signature, server auth]
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Always}
  issuerRef: {name: churnguard-ca}
