apiVersion: apps/v1
kind: Deployment
metadata:
  name: suppression
  labels: {app.kubernetes.io/component: service}
spec:
  selector: {matchLabels: {app.kubernetes.io/name: suppression}}
  template:
    metadata: {labels: {app.kubernetes.io/name: suppression}}
    spec:
      containers:
      - name: sendy
        args: [serve, suppression]
        env:
        - name: SENDY_SUPPRESSION_DATABASE_URL
          valueFrom: {secretKeyRef: {name: sendy, key: SENDY_SUPPRESSION_DATABASE_URL}}
        - name: SENDY_ADMIN_KEY
          valueFrom: {secretKeyRef: {name: sendy, key: SENDY_ADMIN_KEY}}
        - name: SENDY_ADMIN_KEY_OLD
          valueFrom: {secretKeyRef: {name: sendy, key: SENDY_ADMIN_KEY_OLD, optional: true}}
---
apiVersion: v1
kind: Service
metadata: {name: suppression}
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: suppression}
  ports:
  - {name: grpc, port: 50051}
