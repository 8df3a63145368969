apiVersion: apps/v1
kind: Deployment
metadata: {name: every-service}
spec:
  template:
    spec:
      containers:
      - name: sendy
        volumeMounts: [{name: mtls, mountPath: /mtls, readOnly: true}]
        # The kubelet's gRPC probe has no certificate to show. The port opens last, so it still means "started".
        startupProbe: {grpc: null, tcpSocket: {port: grpc}}
        readinessProbe: {grpc: null, tcpSocket: {port: grpc}}
        livenessProbe: {grpc: null, httpGet: {port: metrics, path: /metrics}}
      volumes: [{name: mtls, secret: {secretName: sendy-mtls}}]
