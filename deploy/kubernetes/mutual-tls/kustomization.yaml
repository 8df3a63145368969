# Mutual TLS between all parts, from the Secret `sendy-mtls`.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
configMapGenerator:
- name: settings
  behavior: merge
  literals:
  - SENDY_MTLS_CA=/mtls/ca.crt
  - SENDY_MTLS_CERT=/mtls/tls.crt
  - SENDY_MTLS_KEY=/mtls/tls.key
patches:
- path: every-service.yaml
  target: {kind: Deployment, labelSelector: app.kubernetes.io/component=service}
- path: envoy.yaml
