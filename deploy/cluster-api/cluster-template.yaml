# A kubeadm cluster whose API has a virtual address, which keepalived moves among the control-plane machines.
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
  controlPlaneEndpoint: { host: "${CONTROL_PLANE_ENDPOINT_IP}", port: 6443 }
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
  rollout:
    strategy:
      type: RollingUpdate
      rollingUpdate:
        # 0 for three machines or more, so that an upgrade needs no spare. Cluster API demands 1 for a single machine.
        maxSurge: 0${CONTROL_PLANE_MACHINE_COUNT#[3-9]}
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
    files:
      - path: /usr/local/sbin/hold-api-address
        permissions: "0755"
        content: |
          #!/bin/sh
          # Keeps the virtual IPv4 address on a control-plane machine, and on one whose API server is ready if there is any.
          set -eu
          port=$(ip -o -4 route show match "$1" scope link | awk '$2 == "dev" { print $3; exit }')
          [ -n "$port" ] || { echo "no port of this machine is in the subnet of $1" >&2 && exit 1; }
          # The kubelet looks up its host name, and would take the virtual address for its own if that is the lower.
          echo "$(ip -o -4 route get "$1" | sed 's/.* src \([^ ]*\).*/\1/') $(hostname)" >>/etc/hosts
          cat >/etc/keepalived/keepalived.conf <<END
          global_defs {
            script_user root
            enable_script_security
          }
          vrrp_script api {
            script "/usr/bin/curl -fsk --noproxy localhost --max-time 2 -o /dev/null https://localhost:6443/readyz"
            interval 3
            fall 2
            weight 50
          }
          vrrp_instance api {
            interface $port
            virtual_router_id $(echo "$1" | awk -F . '{ print $4 ? $4 : 255 }')
            priority 100
            virtual_ipaddress {
              $1
            }
            track_script {
              api
            }
          }
          END
          systemctl enable keepalived
          systemctl restart keepalived
    preKubeadmCommands:
      - /usr/local/sbin/hold-api-address ${CONTROL_PLANE_ENDPOINT_IP}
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
