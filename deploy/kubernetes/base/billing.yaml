apiVersion: apps/v1
kind: Deployment
metadata:
  name: billing
  labels: {app.kubernetes.io/component: service}
spec:
  selector: {matchLabels: {app.kubernetes.io/name: billing}}
  template:
    metadata: {labels: {app.kubernetes.io/name: billing}}
    spec:
      containers:
      - name: sendy
        args: [serve, billing]
        env:
        - name: SENDY_BILLING_DATABASE_URL
          valueFrom: {secretKeyRef: {name: sendy, key: SENDY_BILLING_DATABASE_URL}}
        - name: SENDY_ADMIN_KEY
          valueFrom: {secretKeyRef: {name: sendy, key: SENDY_ADMIN_KEY}}
        - name: SENDY_ADMIN_KEY_OLD
          valueFrom: {secretKeyRef: {name: sendy, key: SENDY_ADMIN_KEY_OLD, optional: true}}
---
apiVersion: v1
kind: Service
metadata: {name: billing}
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: billing}
  ports:
  - {name: grpc, port: 50051}
