# `ingot cluster-api manifests` adds the CRDs and the provider's label to these, and names the container's image.
apiVersion: v1
kind: Namespace
metadata:
  name: ingot-system
---
apiVersion: v1
kind: ServiceAccount
metadata: { name: ingot-provider, namespace: ingot-system }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: { name: ingot-provider }
rules:
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    resources: [ingotclusters, ingotmachines]
    verbs: [get, list, watch, patch]
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    resources: [ingotmachinetemplates]
    verbs: [list, watch]
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    resources: [ingotclusters/status, ingotmachines/status, ingotmachinetemplates/status]
    verbs: [patch]
  - apiGroups: [cluster.x-k8s.io]
    resources: [clusters]
    verbs: [get, list, watch]
  # It patches one annotation, on a Machine whose own address is its cluster's endpoint.
  - apiGroups: [cluster.x-k8s.io]
    resources: [machines]
    verbs: [get, list, watch, patch]
  # For the template of a control plane's machines, whichever provider's it is.
  - apiGroups: [controlplane.cluster.x-k8s.io]
    resources: ["*"]
    verbs: [get]
  # Bootstrap data, and each cluster's kubeconfig.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: { name: ingot-provider }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: ingot-provider }
subjects:
  - { kind: ServiceAccount, name: ingot-provider, namespace: ingot-system }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: { name: ingot-provider, namespace: ingot-system }
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: { name: ingot-provider, namespace: ingot-system }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: ingot-provider }
subjects:
  - { kind: ServiceAccount, name: ingot-provider, namespace: ingot-system }
---
apiVersion: v1
kind: Secret
metadata: { name: ingot-provider, namespace: ingot-system }
stringData:
  url: ${INGOT_URL}
  token: ${INGOT_TOKEN}
data:
  ca.crt: ${INGOT_CA_B64:=""}
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: ingot-provider, namespace: ingot-system }
spec:
  replicas: 1
  selector:
    matchLabels: { cluster.x-k8s.io/provider: infrastructure-ingot }
  template:
    metadata:
      labels: { cluster.x-k8s.io/provider: infrastructure-ingot }
    spec:
      serviceAccountName: ingot-provider
      # A Service called ingot would add variables named INGOT_*.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65534
        runAsGroup: 65534
        seccompProfile: { type: RuntimeDefault }
      tolerations:
        - { key: node-role.kubernetes.io/control-plane, effect: NoSchedule }
      containers:
        - name: manager
          image: IMAGE
          command: [ingot, cluster-api, run]
          env:
            - { name: INGOT_URL, valueFrom: { secretKeyRef: { name: ingot-provider, key: url } } }
            - { name: INGOT_TOKEN, valueFrom: { secretKeyRef: { name: ingot-provider, key: token } } }
            - { name: NODE_EXTRA_CA_CERTS, value: /etc/ingot-provider/ca.crt }
          volumeMounts:
            - { name: secret, mountPath: /etc/ingot-provider, readOnly: true }
          resources:
            requests: { cpu: 50m, memory: 192Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          terminationMessagePolicy: FallbackToLogsOnError
      volumes:
        - { name: secret, secret: { secretName: ingot-provider } }
