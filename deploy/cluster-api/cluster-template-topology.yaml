# The cluster of the default template, from the ClusterClass called ingot.
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata:
  name: "${CLUSTER_NAME}"
spec:
  clusterNetwork:
    pods: { cidrBlocks: ["${POD_CIDR:=10.244.0.0/16}"] }
    services: { cidrBlocks: ["${SERVICE_CIDR:=10.96.0.0/12}"] }
  topology:
    classRef: { name: ingot }
    version: ${KUBERNETES_VERSION}
    controlPlane:
      replicas: ${CONTROL_PLANE_MACHINE_COUNT}
    workers:
      machineDeployments:
        - class: workers
          name: workers
          replicas: ${WORKER_MACHINE_COUNT}
    variables:
      - { name: endpoint, value: "${CONTROL_PLANE_ENDPOINT_IP}" }
      - { name: sshKey, value: "${INGOT_SSH_KEY}" }
      - { name: failureDomainLabel, value: "${INGOT_FAILURE_DOMAIN_LABEL:=rack}" }
      - { name: imagePrefix, value: "${INGOT_IMAGE_PREFIX:=kubernetes-}" }
      - { name: controlPlaneSelector, value: "${INGOT_CONTROL_PLANE_SELECTOR:= }" }
      - { name: workerSelector, value: "${INGOT_WORKER_SELECTOR:= }" }
