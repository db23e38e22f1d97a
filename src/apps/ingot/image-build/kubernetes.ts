// What makes an image a node that kubeadm can set up.

import { inSandbox, PREPARE_ROOT, type SandboxOptions } from './sandbox.ts';

export const KUBERNETES_RELEASES = 'https://dl.k8s.io/release';

export interface KubernetesRelease {
  /** Such as `v1.34.3`. */
  version: string;
  mirror: string;
}

/** keepalived holds a control plane's virtual address. It does not start until it has a configuration. */
export const KUBERNETES_PACKAGES = ['containerd', 'containernetworking-plugins', 'conntrack', 'iptables', 'keepalived'];

export const KUBERNETES_FILES: Record<string, string> = {
  'etc/modules-load.d/kubernetes.conf': 'overlay\nbr_netfilter\n',
  'etc/sysctl.d/90-kubernetes.conf': `net.bridge.bridge-nf-call-iptables = 1
net.bridge.bridge-nf-call-ip6tables = 1
net.ipv4.ip_forward = 1
`,
  'etc/containerd/config.toml': `version = 2
# Network plug-ins install themselves here, and Debian's default is elsewhere.
[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "/opt/cni/bin"
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options = { SystemdCgroup = true }
`,
  'etc/systemd/system/kubelet.service': `[Unit]
Description=The Kubernetes node agent
Wants=network-online.target
After=network-online.target containerd.service
# kubeadm writes this, and then starts the service.
ConditionPathExists=/var/lib/kubelet/config.yaml
StartLimitIntervalSec=0

[Service]
EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env
EnvironmentFile=-/etc/default/kubelet
ExecStart=/usr/local/bin/kubelet --config=/var/lib/kubelet/config.yaml --kubeconfig=/etc/kubernetes/kubelet.conf \\
  --bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf $KUBELET_KUBEADM_ARGS $KUBELET_EXTRA_ARGS
Restart=always
RestartSec=10

[Install]
WantedBy=multi-user.target
`,
};

const FETCH = `
mkdir "$PROGRAMS" && cd "$PROGRAMS"
for name in kubeadm kubelet kubectl; do
  curl -fsSL --retry 3 --connect-timeout 20 --speed-time 60 --remote-name-all "$FROM/$name.sha256" "$FROM/$name" --fail-early ||
    { echo "cannot download $FROM/$name" && exit 1; }
  echo "$(head -c 64 "$name.sha256")  $name" | sha256sum --check --quiet --strict ||
    { echo "cannot download $FROM/$name: it does not have its checksum" && exit 1; }
  rm "$name.sha256"
done
`;

export async function fetchKubernetes(
  programs: string,
  { version, mirror }: KubernetesRelease,
  sandbox: SandboxOptions,
): Promise<void> {
  const from = `${mirror.replace(/\/+$/, '')}/${version}/bin/linux/amd64`;
  await inSandbox(FETCH, { ...sandbox, variables: { PROGRAMS: programs, FROM: from } });
}

const INSTALL = `
install -m 755 "$PROGRAMS"/* "$ROOT/usr/local/bin"
${PREPARE_ROOT}
chroot "$ROOT" sh -euc 'mkdir -p /opt/cni/bin /etc/kubernetes/manifests; cp /usr/lib/cni/* /opt/cni/bin; systemctl enable kubelet'
`;

/** Into a tree that has the packages and the files above. */
export async function installKubernetes(root: string, programs: string, sandbox: SandboxOptions): Promise<void> {
  await inSandbox(INSTALL, { ...sandbox, variables: { ROOT: root, PROGRAMS: programs } });
}
