apiVersion: apps/v1
kind: Deployment
metadata:
  name: console
  labels: {app.kubernetes.io/component: service, sendy-rollout: second}
spec:
  selector: {matchLabels: {app.kubernetes.io/name: console}}
  template:
    metadata: {labels: {app.kubernetes.io/name: console}}
    spec:
      containers:
      - name: sendy
        args: [serve, console]
        env:
        - name: SENDY_SECRET_KEY
          valueFrom: {secretKeyRef: {name: sendy, key: SENDY_SECRET_KEY}}
        - name: SENDY_SECRET_KEY_OLD
          valueFrom: {secretKeyRef: {name: sendy, key: SENDY_SECRET_KEY_OLD, optional: true}}
        - name: SENDY_OIDC_ISSUER
          valueFrom: {secretKeyRef: {name: sendy, key: SENDY_OIDC_ISSUER, optional: true}}
        - name: SENDY_OIDC_CLIENT_ID
          valueFrom: {secretKeyRef: {name: sendy, key: SENDY_OIDC_CLIENT_ID, optional: true}}
        - name: SENDY_OIDC_CLIENT_SECRET
          valueFrom: {secretKeyRef: {name: sendy, key: SENDY_OIDC_CLIENT_SECRET, optional: true}}
        - {name: SENDY_CONSOLE_LISTEN, value: "0.0.0.0:8082"}
        - {name: SENDY_CONSOLE_ADMIN_LISTEN, value: "0.0.0.0:8081"}
---
apiVersion: v1
kind: Service
metadata: {name: console}
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: console}
  ports:
  - {name: pages, port: 8082}
  - {name: operator-pages, port: 8081}
