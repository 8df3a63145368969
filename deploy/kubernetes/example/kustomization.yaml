# Copy this folder, and put in your own image, brokers and names.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: sendy
resources: [../base]
components: [../mutual-tls]
images:
- {name: sendy, newName: images.example.com/sendy, newTag: 0.2.0}
configMapGenerator:
- name: settings
  behavior: merge
  literals:
  - SENDY_HOSTNAME=mail.example.com
  - SENDY_PUBLIC_URL=https://mail.example.com
  - SENDY_BOUNCE_DOMAIN=bounces.example.com
  - SENDY_BOUNCE_LISTEN=0.0.0.0:2526
  - SENDY_KAFKA=kafka-1.example.com:9093,kafka-2.example.com:9093
  - SENDY_KAFKA_TLS=true
  - SENDY_KAFKA_SASL_MECHANISM=SCRAM-SHA-512
  - SENDY_KAFKA_USERNAME=sendy
