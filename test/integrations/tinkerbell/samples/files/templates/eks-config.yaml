apiVersion: anywhere.eks.amazonaws.com/v1alpha1
kind: TinkerbellDatacenterConfig
metadata:
  name: cluster
spec:
  tinkerbellIP: 192.0.2.2
---
apiVersion: anywhere.eks.amazonaws.com/v1alpha1
kind: TinkerbellTemplateConfig
metadata:
  name: cluster
spec:
  template:
    global_timeout: 6000
    id: ""
    name: cluster
    version: "0.1"
    tasks:
      - name: cluster
        worker: '{{.device_1}}'
        actions:
          - name: mark
            image: public.ecr.aws/eks-anywhere/tinkerbell/hub/writefile:v1-eks-a-1
            timeout: 90
            environment:
              DEST_DISK: '{{ formatPartition ( index .Hardware.Disks 0 ) 2 }}'
              DEST_PATH: /etc/plan
              CONTENTS: '{{ .Hardware.Metadata.Facility.PlanSlug }} {{ (index .Hardware.Interfaces 0).DHCP.VLANID }}'
              MODE: 0600
