apiVersion: apps/v1
kind: Deployment
metadata:
  name: smtp-edge
  labels: {app.kubernetes.io/component: service, sendy-rollout: second}
spec:
  selector: {matchLabels: {app.kubernetes.io/name: smtp-edge}}
  template:
    metadata: {labels: {app.kubernetes.io/name: smtp-edge}}
    spec:
      containers:
      - name: sendy
        args: [serve, smtp-edge]
        env:
        - {name: SENDY_SMTP_LISTEN, value: "0.0.0.0:2525"}
        - {name: SENDY_SMTPS_LISTEN, value: "0.0.0.0:2465"}
        - {name: SENDY_TLS_CERT, value: "/tls/tls.crt"}
        - {name: SENDY_TLS_KEY, value: "/tls/tls.key"}
        volumeMounts: [{name: tls, mountPath: /tls, readOnly: true}]
      volumes: [{name: tls, secret: {secretName: sendy-tls}}]
---
apiVersion: v1
kind: Service
metadata: {name: smtp-edge}
spec:
  type: LoadBalancer
  externalTrafficPolicy: Local
  selector: {app.kubernetes.io/name: smtp-edge}
  ports:
  - {name: submission, port: 587, targetPort: 2525}
  - {name: submissions, port: 465, targetPort: 2465}
