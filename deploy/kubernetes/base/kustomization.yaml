# Sendy without Postgres and Kafka. Use it through an overlay, such as ../example.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- migrate.yaml
- envoy.yaml
- smtp-edge.yaml
- intake.yaml
- billing.yaml
- suppression.yaml
- dispatcher.yaml
- webhooks.yaml
- console.yaml
- network-policies.yaml
- disruption-budgets.yaml
patches:
- path: every-service.yaml
  target: {kind: Deployment, labelSelector: app.kubernetes.io/component=service}
- path: every-pod.yaml
  target: {kind: Deployment|Job}
configMapGenerator:
- name: settings
  literals:
  - SENDY_GRPC_LISTEN=0.0.0.0:50051
  - SENDY_METRICS_LISTEN=0.0.0.0:9090
  # Headless Services: a name resolves to every ready replica, and callers take turns among them.
  - SENDY_INTAKE_ADDRESS=intake:50051
  - SENDY_BILLING_ADDRESS=billing:50051
  - SENDY_SUPPRESSION_ADDRESS=suppression:50051
  - SENDY_DISPATCHER_ADDRESS=dispatcher:50051
  - SENDY_WEBHOOKS_ADDRESS=webhooks:50051
  - SENDY_CONSOLE_ADDRESS=console:8082
  - SENDY_CONSOLE_ADMIN_ADDRESS=console:8081
