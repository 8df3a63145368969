# For SES, give it an IAM role: see docs/deployment.md.
apiVersion: v1
kind: ServiceAccount
metadata: {name: dispatcher}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: dispatcher
  labels: {app.kubernetes.io/component: service, sendy-rollout: second}
spec:
  selector: {matchLabels: {app.kubernetes.io/name: dispatcher}}
  template:
    metadata: {labels: {app.kubernetes.io/name: dispatcher}}
    spec:
      serviceAccountName: dispatcher
      terminationGracePeriodSeconds: 60  # to finish its sends, and report them
      containers:
      - name: sendy
        args: [serve, dispatcher]
        env:
        - name: SENDY_PROVIDERS
          valueFrom: {secretKeyRef: {name: sendy, key: SENDY_PROVIDERS}}
        - name: SENDY_SECRET_KEY
          valueFrom: {secretKeyRef: {name: sendy, key: SENDY_SECRET_KEY}}
        - name: SENDY_SECRET_KEY_OLD
          valueFrom: {secretKeyRef: {name: sendy, key: SENDY_SECRET_KEY_OLD, optional: true}}
        - name: AWS_ACCESS_KEY_ID
          valueFrom: {secretKeyRef: {name: sendy, key: AWS_ACCESS_KEY_ID, optional: true}}
        - name: AWS_SECRET_ACCESS_KEY
          valueFrom: {secretKeyRef: {name: sendy, key: AWS_SECRET_ACCESS_KEY, optional: true}}
        - {name: SENDY_TLS_CERT, value: "/tls/tls.crt"}
        - {name: SENDY_TLS_KEY, value: "/tls/tls.key"}
        volumeMounts: [{name: tls, mountPath: /tls, readOnly: true}]
      volumes: [{name: tls, secret: {secretName: sendy-tls}}]
---
apiVersion: v1
kind: Service
metadata: {name: dispatcher}
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: dispatcher}
  ports:
  - {name: grpc, port: 50051}
---
# Answers once SENDY_BOUNCE_DOMAIN and SENDY_BOUNCE_LISTEN=0.0.0.0:2526 are set.
apiVersion: v1
kind: Service
metadata: {name: bounces}
spec:
  type: LoadBalancer
  externalTrafficPolicy: Local
  selector: {app.kubernetes.io/name: dispatcher}
  ports:
  - {name: smtp, port: 25, targetPort: 2526}
