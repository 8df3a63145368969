# Envoy serves plain HTTP, for an Ingress or a proxy of your own that ends TLS. So its Service is no longer public.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
- patch: |
    apiVersion: apps/v1
    kind: Deployment
    metadata: {name: envoy}
    spec:
      template:
        spec:
          initContainers:
          - name: sendy
            env:
            - {name: SENDY_TLS_CERT, $patch: delete}
            - {name: SENDY_TLS_KEY, $patch: delete}
            - {name: SENDY_HTTP_ALLOW_CLEARTEXT, value: "true"}
- patch: |
    apiVersion: v1
    kind: Service
    metadata: {name: public}
    spec: {type: ClusterIP, externalTrafficPolicy: null}
