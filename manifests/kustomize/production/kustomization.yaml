# Enforces. VPAs fail closed: they are written seldom, and a duplicate that gets in stays.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../base
patches:
  - target: {group: admissionregistration.k8s.io, name: churnguard}
    patch: |
      apiVersion: admissionregistration.k8s.io/v1
      kind: ValidatingWebhookConfiguration
      metadata: {name: churnguard}
      webhooks:
        - name: verticalpodautoscalers.autoscaling.k8s.io.churnguard.dev
          failurePolicy: Fail
