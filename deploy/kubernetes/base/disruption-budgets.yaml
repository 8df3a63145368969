apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: envoy}
spec: {maxUnavailable: 1, selector: {matchLabels: {app.kubernetes.io/name: envoy}}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: smtp-edge}
spec: {maxUnavailable: 1, selector: {matchLabels: {app.kubernetes.io/name: smtp-edge}}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: intake}
spec: {maxUnavailable: 1, selector: {matchLabels: {app.kubernetes.io/name: intake}}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: billing}
spec: {maxUnavailable: 1, selector: {matchLabels: {app.kubernetes.io/name: billing}}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: suppression}
spec: {maxUnavailable: 1, selector: {matchLabels: {app.kubernetes.io/name: suppression}}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: dispatcher}
spec: {maxUnavailable: 1, selector: {matchLabels: {app.kubernetes.io/name: dispatcher}}}
