apiVersion: cluster.x-k8s.io/v1beta2
kind: ClusterClass
metadata:
  name: ingot
spec:
  infrastructure:
    templateRef: { apiVersion: infrastructure.cluster.x-k8s.io/v1alpha1, kind: IngotClusterTemplate, name: ingot }
  controlPlane:
    templateRef: { apiVersion: controlplane.cluster.x-k8s.io/v1beta2, kind: KubeadmControlPlaneTemplate, name: ingot }
    machineInfrastructure:
      templateRef: { apiVersion: infrastructure.cluster.x-k8s.io/v1alpha1, kind: IngotMachineTemplate, name: ingot }
  workers:
    machineDeployments:
      - class: workers
        bootstrap:
          templateRef: { apiVersion: bootstrap.cluster.x-k8s.io/v1beta2, kind: KubeadmConfigTemplate, name: ingot }
        infrastructure:
          templateRef: { apiVersion: infrastructure.cluster.x-k8s.io/v1alpha1, kind: IngotMachineTemplate, name: ingot }
        rollout:
          strategy:
            type: RollingUpdate
            # An upgrade needs no spare machine.
            rollingUpdate: { maxSurge: 0, maxUnavailable: 1 }
  variables:
    - { name: endpoint, required: true, schema: { openAPIV3Schema: { type: string, format: ipv4 } } }
    - { name: sshKey, required: true, schema: { openAPIV3Schema: { type: string } } }
    - { name: failureDomainLabel, required: true, schema: { openAPIV3Schema: { type: string, default: rack } } }
    - name: imagePrefix
      required: true
      schema: { openAPIV3Schema: { type: string, default: kubernetes-, pattern: '^[^"\\]*$' } }
    - { name: controlPlaneSelector, required: true, schema: { openAPIV3Schema: { type: string, default: "" } } }
    - { name: workerSelector, required: true, schema: { openAPIV3Schema: { type: string, default: "" } } }
  patches:
    - name: variables
      definitions:
        - selector:
            apiVersion: infrastructure.cluster.x-k8s.io/v1alpha1
            kind: IngotClusterTemplate
            matchResources: { infrastructureCluster: true }
          jsonPatches:
            - op: add
              path: /spec/template/spec/controlPlaneEndpoint/host
              valueFrom: { variable: endpoint }
            - op: add
              path: /spec/template/spec/failureDomainLabel
              valueFrom: { variable: failureDomainLabel }
        - selector:
            apiVersion: infrastructure.cluster.x-k8s.io/v1alpha1
            kind: IngotMachineTemplate
            matchResources: { controlPlane: true }
          jsonPatches:
            - op: add
              path: /spec/template/spec/selector
              valueFrom: { variable: controlPlaneSelector }
            - op: add
              path: /spec/template/spec/params
              valueFrom: { template: '{ "image": "{{ .imagePrefix }}{version}" }' }
        - selector:
            apiVersion: infrastructure.cluster.x-k8s.io/v1alpha1
            kind: IngotMachineTemplate
            matchResources: { machineDeploymentClass: { names: [workers] } }
          jsonPatches:
            - op: add
              path: /spec/template/spec/selector
              valueFrom: { variable: workerSelector }
            - op: add
              path: /spec/template/spec/params
              valueFrom: { template: '{ "image": "{{ .imagePrefix }}{version}" }' }
        - selector:
            apiVersion: controlplane.cluster.x-k8s.io/v1beta2
            kind: KubeadmControlPlaneTemplate
            matchResources: { controlPlane: true }
          jsonPatches:
            - op: add
              path: /spec/template/spec/kubeadmConfigSpec/users/0/sshAuthorizedKeys
              valueFrom: { template: "[{{ toJson .sshKey }}]" }
            - op: add
              path: /spec/template/spec/kubeadmConfigSpec/preKubeadmCommands
              valueFrom: { template: '["/usr/local/sbin/hold-api-address {{ .endpoint }}"]' }
            # An upgrade needs no spare machine. Cluster API demands one for a control plane of a single machine.
            - op: add
              path: /spec/template/spec/rollout
              valueFrom:
                template: |
                  strategy:
                    type: RollingUpdate
                    rollingUpdate: { maxSurge: {{ if ge (int .builtin.controlPlane.replicas) 3 }}0{{ else }}1{{ end }} }
        - selector:
            apiVersion: bootstrap.cluster.x-k8s.io/v1beta2
            kind: KubeadmConfigTemplate
            matchResources: { machineDeploymentClass: { names: [workers] } }
          jsonPatches:
            - op: add
              path: /spec/template/spec/users/0/sshAuthorizedKeys
              valueFrom: { template: "[{{ toJson .sshKey }}]" }
---
apiVersion: infrastructure.cluster.x-k8s.io/v1alpha1
kind: IngotClusterTemplate
metadata:
  name: ingot
spec:
  template:
    spec:
      controlPlaneEndpoint: { port: 6443 }
---
apiVersion: infrastructure.cluster.x-k8s.io/v1alpha1
kind: IngotMachineTemplate
metadata:
  name: ingot
spec:
  template:
    spec:
      params: { image: "kubernetes-{version}" }
---
apiVersion: controlplane.cluster.x-k8s.io/v1beta2
kind: KubeadmControlPlaneTemplate
metadata:
  name: ingot
spec:
  template:
    spec:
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
---
apiVersion: bootstrap.cluster.x-k8s.io/v1beta2
kind: KubeadmConfigTemplate
metadata:
  name: ingot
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
