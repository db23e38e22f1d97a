# A kubeadm cluster whose API has the address of its first control-plane machine. That machine cannot be replaced.
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata:
  name: "${CLUSTER_NAME}"
spec:
  clusterNetwork:
    pods: { cidrBlocks: ["${POD_CIDR:=10.244.0.0/16}"] }
    services: { cidrBlocks: ["${SERVICE_CIDR:=10.96.0.0/12}"] }
  infrastructureRef: { apiGroup: infrastructure.cluster.x-k8s.io, kind: IngotCluster, name: "${CLUSTER_NAME}" }
  controlPlaneRef: { apiGroup: controlplane.cluster.x-k8s.io, kind: KubeadmControlPlane, name: "${CLUSTER_NAME}" }
---
apiVersion: infrastructure.cluster.x-k8s.io/v1alpha1
kind: IngotCluster
metadata:
  name: "${CLUSTER_NAME}"
spec:
  failureDomainLabel: "${INGOT_FAILURE_DOMAIN_LABEL:=rack}"
---
apiVersion: infrastructure.cluster.x-k8s.io/v1alpha1
kind: IngotMachineTemplate
metadata:
  name: ${CLUSTER_NAME}-control-plane
spec:
  template:
    spec:
      selector: "${INGOT_CONTROL_PLANE_SELECTOR:= }"
      params:
        image: "${INGOT_IMAGE_PREFIX:=kubernetes-}{version}"
---
apiVersion: controlplane.cluster.x-k8s.io/v1beta2
kind: KubeadmControlPlane
metadata:
  name: "${CLUSTER_NAME}"
spec:
  version: ${KUBERNETES_VERSION}
  replicas: ${CONTROL_PLANE_MACHINE_COUNT}
  machineTemplate:
    spec:
      infrastructureRef:
        apiGroup: infrastructure.cluster.x-k8s.io
        kind: IngotMachineTemplate
        name: ${CLUSTER_NAME}-control-plane
  kubeadmConfigSpec:
    initConfiguration:
      nodeRegistration:
        kubeletExtraArgs:
          - { name: provider-id, value: "{{ ds.meta_data.provider_id }}" }
    joinConfiguration:
      nodeRegistration:
        kubeletExtraArgs:
          - { name: provider-id, value: "{{ ds.meta_data.provider_id }}" }
    users:
      - name: kube
        sudo: ALL=(ALL) NOPASSWD:ALL
        shell: /bin/bash
        sshAuthorizedKeys: ["${INGOT_SSH_KEY}"]
---
apiVersion: infrastructure.cluster.x-k8s.io/v1alpha1
kind: IngotMachineTemplate
metadata:
  name: ${CLUSTER_NAME}-workers
spec:
  template:
    spec:
      selector: "${INGOT_WORKER_SELECTOR:= }"
      params:
        image: "${INGOT_IMAGE_PREFIX:=kubernetes-}{version}"
---
apiVersion: bootstrap.cluster.x-k8s.io/v1beta2
kind: KubeadmConfigTemplate
metadata:
  name: ${CLUSTER_NAME}-workers
spec:
  template:
    spec:
      joinConfiguration:
        nodeRegistration:
          kubeletExtraArgs:
            - { name: provider-id, value: "{{ ds.meta_data.provider_id }}" }
      users:
        - name: kube
          sudo: ALL=(ALL) NOPASSWD:ALL
          shell: /bin/bash
          sshAuthorizedKeys: ["${INGOT_SSH_KEY}"]
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineDeployment
metadata:
  name: ${CLUSTER_NAME}-workers
spec:
  clusterName: "${CLUSTER_NAME}"
  replicas: ${WORKER_MACHINE_COUNT}
  rollout:
    strategy:
      type: RollingUpdate
      # An upgrade needs no spare machine.
      rollingUpdate: { maxSurge: 0, maxUnavailable: 1 }
  selector: { matchLabels: {} }
  template:
    spec:
      clusterName: "${CLUSTER_NAME}"
      version: ${KUBERNETES_VERSION}
      bootstrap:
        configRef:
          apiGroup: bootstrap.cluster.x-k8s.io
          kind: KubeadmConfigTemplate
          name: ${CLUSTER_NAME}-workers
      infrastructureRef:
        apiGroup: infrastructure.cluster.x-k8s.io
        kind: IngotMachineTemplate
        name: ${CLUSTER_NAME}-workers
