# This one selects every pod, so all that the others do not allow is refused.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: metrics-only}
spec:
  podSelector: {}
  policyTypes: [Ingress]
  ingress:
  - ports: [{port: 9090}]
    from: [{namespaceSelector: {matchLabels: {sendy-monitoring: "true"}}}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: envoy}
spec:
  podSelector: {matchLabels: {app.kubernetes.io/name: envoy}}
  policyTypes: [Ingress]
  ingress:
  - ports: [{port: 8080}, {port: 8082}]
  - ports: [{port: 8081}]
    from: [{namespaceSelector: {matchLabels: {sendy-operator: "true"}}}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: smtp-edge}
spec:
  podSelector: {matchLabels: {app.kubernetes.io/name: smtp-edge}}
  policyTypes: [Ingress]
  ingress:
  - ports: [{port: 2525}, {port: 2465}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: intake}
spec:
  podSelector: {matchLabels: {app.kubernetes.io/name: intake}}
  policyTypes: [Ingress]
  ingress:
  - ports: [{port: 50051}]
    from:
    - podSelector:
        matchExpressions:
        - {key: app.kubernetes.io/name, operator: In, values: [envoy, smtp-edge, billing, suppression, dispatcher, webhooks, console]}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: billing}
spec:
  podSelector: {matchLabels: {app.kubernetes.io/name: billing}}
  policyTypes: [Ingress]
  ingress:
  - ports: [{port: 50051}]
    from:
    - podSelector:
        matchExpressions:
        - {key: app.kubernetes.io/name, operator: In, values: [envoy, console]}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: suppression}
spec:
  podSelector: {matchLabels: {app.kubernetes.io/name: suppression}}
  policyTypes: [Ingress]
  ingress:
  - ports: [{port: 50051}]
    from:
    - podSelector:
        matchExpressions:
        - {key: app.kubernetes.io/name, operator: In, values: [envoy, intake, dispatcher, console]}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: dispatcher}
spec:
  podSelector: {matchLabels: {app.kubernetes.io/name: dispatcher}}
  policyTypes: [Ingress]
  ingress:
  - ports: [{port: 2526}]
  - ports: [{port: 50051}]
    from:
    - podSelector:
        matchExpressions:
        - {key: app.kubernetes.io/name, operator: In, values: [envoy]}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: webhooks}
spec:
  podSelector: {matchLabels: {app.kubernetes.io/name: webhooks}}
  policyTypes: [Ingress]
  ingress:
  - ports: [{port: 50051}]
    from:
    - podSelector:
        matchExpressions:
        - {key: app.kubernetes.io/name, operator: In, values: [envoy, console]}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: console}
spec:
  podSelector: {matchLabels: {app.kubernetes.io/name: console}}
  policyTypes: [Ingress]
  ingress:
  - ports: [{port: 8081}, {port: 8082}]
    from:
    - podSelector:
        matchExpressions:
        - {key: app.kubernetes.io/name, operator: In, values: [envoy]}
