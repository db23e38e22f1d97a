# A Kubernetes cluster on Debian or Ubuntu. docs/claims.md says what to fill in. No cluster has been started from it.
apiVersion: ingot/v1
kind: Template
metadata:
  name: kubeadm
spec:
  description: A control-plane node; or a worker, if its claim names another as `controlPlane`.
  parameters:
    image: { required: true, description: A Debian or Ubuntu image that has cloud-init. }
    sshKeys: { type: list, required: true }
    version: { required: true, description: "Of Kubernetes, 1.31.0 or later." }
    token: { required: true, secret: true, description: "The join token: 6 letters or digits, a dot, and 16 more." }
    certificateKey: { secret: true, description: 64 hex digits. A control plane of several members needs it. }
    endpoint: { description: "The API server's host, with no port. By default the control plane's first member." }
    podSubnet: { default: 10.244.0.0/16, description: It must be the one that the CNI's manifest has. }
    cni: { default: "https://github.com/flannel-io/flannel/releases/download/v0.26.7/kube-flannel.yml" }
    repository: { default: "https://pkgs.k8s.io/core:/stable:", description: "Kubernetes' packages, or a mirror." }
  timeout: 2h
  tasks:
    - name: install
      actions:
        - name: check
          uses: run
          with:
            env:
              VERSION: "{{params.version}}"
              TOKEN: "{{params.token}}"
              KEY: "{{params.certificateKey}}"
              NEEDS_KEY: "{{and claim.peers (not claims.controlPlane)}}"
              ENDPOINT: "{{params.endpoint}}"
            script: |
              check() { printf '%s\n' "$1" | grep -Eqx "$2" || { echo "$3"; exit 1; }; }
              check "$VERSION" '1\.[0-9]+\.[0-9]+' 'version must look like 1.33.4'
              check "$TOKEN" '[a-z0-9]{6}\.[a-z0-9]{16}' 'token must be 6 letters or digits, a dot, and 16 more'
              check "$ENDPOINT" '[A-Za-z0-9.-]*' 'endpoint must be a host name or an IPv4 address, with no port'
              [ "$NEEDS_KEY$KEY" = false ] || check "$KEY" '[0-9a-f]{64}' 'certificateKey must be 64 hex digits'
        - { name: write, uses: write-image, with: { image: "{{params.image}}" } }
        - { name: seed, uses: cloud-init }
        - { name: boot entry, uses: boot-entry }
        - { name: restart, uses: reboot }
        - { name: join, uses: await-boot, timeout: 1h }
  cloudInit:
    userData:
      hostname: "{{hardware.hostname}}"
      ssh_authorized_keys: "{{params.sshKeys}}"
      package_update: true
      packages: [ca-certificates, containerd, curl]
      write_files:
        - path: /etc/modules-load.d/kubernetes.conf
          content: |
            overlay
            br_netfilter
        - path: /etc/sysctl.d/90-kubernetes.conf
          content: |
            net.bridge.bridge-nf-call-iptables = 1
            net.bridge.bridge-nf-call-ip6tables = 1
            net.ipv4.ip_forward = 1
        - path: /etc/containerd/config.toml
          # After the packages, or dpkg would stop to ask which file to keep.
          defer: true
          content: |
            version = 2
            [plugins."io.containerd.grpc.v1.cri".cni]
            bin_dir = "/opt/cni/bin"
            [plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
            runtime_type = "io.containerd.runc.v2"
            options = { SystemdCgroup = true }
        - path: /etc/kubeadm.yaml
          permissions: "0600"
          # A member that replaces the first one must join the cluster, and not start a new one.
          content: |
            apiVersion: kubeadm.k8s.io/v1beta4
            nodeRegistration:
              criSocket: unix:///run/containerd/containerd.sock
              kubeletExtraArgs:
                - { name: provider-id, value: {{json claim.providerId}} }
                - { name: node-ip, value: {{json hardware.address}} }
            {{#if (or claims.controlPlane (or claim.index claim.anyReady))}}
            kind: JoinConfiguration
            timeouts: { discovery: 40m }
            discovery:
              bootstrapToken:
                apiServerEndpoint: "{{default params.endpoint (default claims.controlPlane.members.[0].address claim.members.[0].address)}}:6443"
                token: {{json params.token}}
                unsafeSkipCAVerification: true
            {{#unless claims.controlPlane}}
            controlPlane:
              localAPIEndpoint: { advertiseAddress: {{json hardware.address}} }
              certificateKey: {{json params.certificateKey}}
            {{/unless}}
            {{else}}
            kind: InitConfiguration
            bootstrapTokens: [{ token: {{json params.token}}, ttl: 24h }]
            localAPIEndpoint: { advertiseAddress: {{json hardware.address}} }
            certificateKey: {{json params.certificateKey}}
            ---
            apiVersion: kubeadm.k8s.io/v1beta4
            kind: ClusterConfiguration
            kubernetesVersion: {{json params.version}}
            controlPlaneEndpoint: "{{default params.endpoint claim.members.[0].address}}:6443"
            networking: { podSubnet: {{json params.podSubnet}} }
            {{/if}}
        - path: /usr/local/sbin/start-kubernetes
          permissions: "0755"
          content: |
            #!/bin/sh
            set -eu
            version={{quote params.version}}
            repository={{quote params.repository}}"/v${version%.*}/deb"
            modprobe -a overlay br_netfilter
            sysctl --system
            swapoff -a
            sed -i '/\sswap\s/s/^/#/' /etc/fstab
            systemctl restart containerd

            mkdir -p /etc/apt/keyrings
            curl -fsSL --retry 5 -o /etc/apt/keyrings/kubernetes.asc "$repository/Release.key"
            echo "deb [signed-by=/etc/apt/keyrings/kubernetes.asc] $repository/ /" >/etc/apt/sources.list.d/kubernetes.list
            apt-get update
            DEBIAN_FRONTEND=noninteractive apt-get install -y "kubelet=$version-*" "kubeadm=$version-*" "kubectl=$version-*"
            apt-mark hold kubelet kubeadm kubectl containerd
            systemctl enable kubelet

            if grep -qx 'kind: InitConfiguration' /etc/kubeadm.yaml; then
              kubeadm init --config /etc/kubeadm.yaml --upload-certs --skip-token-print --skip-certificate-key-print
              kubectl --kubeconfig /etc/kubernetes/admin.conf apply -f {{quote params.cni}}
            else
              kubeadm join --config /etc/kubeadm.yaml
            fi
      runcmd:
        - [/usr/local/sbin/start-kubernetes]
---
apiVersion: ingot/v1
kind: PlacementGroup
metadata:
  name: control-plane
spec: { policy: anti-affinity, topologyKey: rack }
---
apiVersion: ingot/v1
kind: Claim
metadata:
  name: control-plane
spec:
  count: 3
  selector: { role: control }
  placementGroup: control-plane
  template: kubeadm
  params:
    image: https://images.example/debian-13.qcow2
    sshKeys: [ssh-ed25519 YOUR-KEY]
    version: 1.33.4
    token: YOUR-TOKEN
    certificateKey: YOUR-CERTIFICATE-KEY
---
apiVersion: ingot/v1
kind: Claim
metadata:
  name: workers
spec:
  count: 2
  selector: { role: worker }
  claims: { controlPlane: control-plane }
  template: kubeadm
  params:
    image: https://images.example/debian-13.qcow2
    sshKeys: [ssh-ed25519 YOUR-KEY]
    version: 1.33.4
    token: YOUR-TOKEN
