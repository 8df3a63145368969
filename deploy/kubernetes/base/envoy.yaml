apiVersion: apps/v1
kind: Deployment
metadata:
  name: envoy
  labels: {sendy-rollout: last}
spec:
  replicas: 2
  selector: {matchLabels: {app.kubernetes.io/name: envoy}}
  template:
    metadata: {labels: {app.kubernetes.io/name: envoy}}
    spec:
      initContainers:
      - name: sendy
        image: sendy
        args: [envoy-config, --output, /run/envoy/envoy.yaml]
        envFrom: [{configMapRef: {name: settings}}]
        env:
        - {name: SENDY_ENVOY_ADMIN_LISTEN, value: "0.0.0.0:8081"}
        - {name: SENDY_TLS_CERT, value: /tls/tls.crt}
        - {name: SENDY_TLS_KEY, value: /tls/tls.key}
        volumeMounts:
        - {name: config, mountPath: /run/envoy}
        - {name: tls, mountPath: /tls, readOnly: true}
        securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
      containers:
      - name: envoy
        image: envoyproxy/envoy:v1.40.2
        command: [envoy, --config-path, /run/envoy/envoy.yaml, --disable-hot-restart, --concurrency, "2", --log-level, warn]
        ports:
        - {name: api, containerPort: 8080}
        - {name: operator, containerPort: 8081}
        - {name: console, containerPort: 8082}
        readinessProbe: {tcpSocket: {port: api}, periodSeconds: 5}
        livenessProbe: {tcpSocket: {port: api}, periodSeconds: 10, failureThreshold: 6}
        # Envoy drops its connections on SIGTERM, so let the load balancer take it out first.
        lifecycle: {preStop: {exec: {command: [sleep, "20"]}}}
        # Its config sheds load as its heap nears 3 GiB.
        resources: {requests: {cpu: 250m, memory: 256Mi}, limits: {memory: 4Gi}}
        volumeMounts:
        - {name: config, mountPath: /run/envoy, readOnly: true}
        - {name: tls, mountPath: /tls, readOnly: true}
        securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
      volumes:
      - {name: config, emptyDir: {}}
      - {name: tls, secret: {secretName: sendy-tls}}
---
apiVersion: v1
kind: Service
metadata: {name: public}
spec:
  type: LoadBalancer
  externalTrafficPolicy: Local
  selector: {app.kubernetes.io/name: envoy}
  ports:
  - {name: api, port: 443, targetPort: api}
  - {name: console, port: 8443, targetPort: console}
---
apiVersion: v1
kind: Service
metadata: {name: operator}
spec:
  selector: {app.kubernetes.io/name: envoy}
  ports:
  - {name: operator, port: 8081, targetPort: operator}
