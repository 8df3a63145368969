apiVersion: apps/v1
kind: Deployment
metadata: {name: envoy}
spec:
  template:
    spec:
      initContainers:
      - name: sendy
        volumeMounts: [{name: mtls, mountPath: /mtls, readOnly: true}]
      containers:
      - name: envoy
        volumeMounts: [{name: mtls, mountPath: /mtls, readOnly: true}]
      volumes: [{name: mtls, secret: {secretName: sendy-mtls}}]
