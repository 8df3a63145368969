apiVersion: apps/v1
kind: Deployment
metadata: {name: every-service}
spec:
  replicas: 2
  strategy: {rollingUpdate: {maxUnavailable: 0, maxSurge: 1}}
  minReadySeconds: 10  # for callers to find a new replica before an old one goes
  template:
    metadata:
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9090"}
    spec:
      containers:
      - name: sendy
        image: sendy
        envFrom: [{configMapRef: {name: settings}}]
        env:
        - name: SENDY_SERVICE_TOKEN
          valueFrom: {secretKeyRef: {name: sendy, key: SENDY_SERVICE_TOKEN}}
        - name: SENDY_SERVICE_TOKEN_OLD
          valueFrom: {secretKeyRef: {name: sendy, key: SENDY_SERVICE_TOKEN_OLD, optional: true}}
        - name: SENDY_KAFKA_PASSWORD
          valueFrom: {secretKeyRef: {name: sendy, key: SENDY_KAFKA_PASSWORD, optional: true}}
        ports:
        - {name: grpc, containerPort: 50051}
        - {name: metrics, containerPort: 9090}
        startupProbe: {grpc: {port: 50051}, periodSeconds: 2, failureThreshold: 60}
        readinessProbe: {grpc: {port: 50051}, periodSeconds: 5, timeoutSeconds: 3}
        livenessProbe: {grpc: {port: 50051}, periodSeconds: 10, timeoutSeconds: 5, failureThreshold: 6}
        lifecycle: {preStop: {exec: {command: [sleep, "5"]}}}  # until its address has left DNS
        resources: {requests: {cpu: 250m, memory: 256Mi}, limits: {memory: 2Gi}}
        securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
        volumeMounts: [{name: ca, mountPath: /ca, readOnly: true}]
      volumes: [{name: ca, secret: {secretName: sendy-ca, optional: true}}]
