apiVersion: batch/v1
kind: Job
metadata:
  name: migrate
  labels: {app.kubernetes.io/name: migrate}
spec:
  backoffLimit: 3
  template:
    metadata: {labels: {app.kubernetes.io/name: migrate}}
    spec:
      restartPolicy: Never
      containers:
      - name: sendy
        image: sendy
        args: [migrate]
        env:
        - name: SENDY_INTAKE_DATABASE_URL
          valueFrom: {secretKeyRef: {name: sendy, key: SENDY_INTAKE_DATABASE_URL}}
        - name: SENDY_BILLING_DATABASE_URL
          valueFrom: {secretKeyRef: {name: sendy, key: SENDY_BILLING_DATABASE_URL}}
        - name: SENDY_SUPPRESSION_DATABASE_URL
          valueFrom: {secretKeyRef: {name: sendy, key: SENDY_SUPPRESSION_DATABASE_URL}}
        - name: SENDY_WEBHOOKS_DATABASE_URL
          valueFrom: {secretKeyRef: {name: sendy, key: SENDY_WEBHOOKS_DATABASE_URL}}
        resources: {requests: {cpu: 100m, memory: 128Mi}}
        securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
        volumeMounts: [{name: ca, mountPath: /ca, readOnly: true}]
      volumes: [{name: ca, secret: {secretName: sendy-ca, optional: true}}]
