# Changes and denies nothing, and reports what it would have done.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../base
patches:
  - target: {kind: Deployment, name: churnguard}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --mode=dry-run}
