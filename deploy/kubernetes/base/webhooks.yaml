apiVersion: apps/v1
kind: Deployment
metadata:
  name: webhooks
  labels: {app.kubernetes.io/component: service}
spec:
  selector: {matchLabels: {app.kubernetes.io/name: webhooks}}
  template:
    metadata: {labels: {app.kubernetes.io/name: webhooks}}
    spec:
      containers:
      - name: sendy
        args: [serve, webhooks]
        env:
        - name: SENDY_WEBHOOKS_DATABASE_URL
          valueFrom: {secretKeyRef: {name: sendy, key: SENDY_WEBHOOKS_DATABASE_URL}}
        - name: SENDY_ADMIN_KEY
          valueFrom: {secretKeyRef: {name: sendy, key: SENDY_ADMIN_KEY}}
        - name: SENDY_ADMIN_KEY_OLD
          valueFrom: {secretKeyRef: {name: sendy, key: SENDY_ADMIN_KEY_OLD, optional: true}}
        - name: SENDY_SECRET_KEY
          valueFrom: {secretKeyRef: {name: sendy, key: SENDY_SECRET_KEY}}
        - name: SENDY_SECRET_KEY_OLD
          valueFrom: {secretKeyRef: {name: sendy, key: SENDY_SECRET_KEY_OLD, optional: true}}
---
apiVersion: v1
kind: Service
metadata: {name: webhooks}
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: webhooks}
  ports:
  - {name: grpc, port: 50051}
