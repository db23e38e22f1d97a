apiVersion: tinkerbell.org/v1alpha1
kind: Template
metadata:
  name: debian
spec:
  data: |
    version: "0.1"
    name: debian
    global_timeout: 1800
    tasks:
      - name: install
        worker: "{{.device_1}}"
        volumes:
          - /dev:/dev
        environment:
          FS_TYPE: ext4
        actions:
          - name: stream
            image: quay.io/tinkerbell/actions/image2disk:latest
            timeout: 600
            environment:
              IMG_URL: {{ index . "image-url" }}
              DEST_DISK: {{ index .Hardware.Disks 0 }}
              COMPRESSED: True
          {{- if .os }}
          - name: note
            image: writefile:v1.0.0
            timeout: 90
            environment:
              DEST_DISK: {{ formatPartition (index .Hardware.Disks 0) 1 }}
              DEST_PATH: /etc/site/release
              CONTENTS: |
                {{ .os }} on {{ .hardware.metadata.name }}
              UID: 0
              GID: 0
              MODE: 0640
              DIRMODE: 0750
          {{- end }}
          - name: leave
            image: ghcr.io/jacobweinstock/waitdaemon:latest
            timeout: 90
            pid: host
            command: [
              "reboot"
            ]
            environment:
              IMAGE: alpine
              WAIT_SECONDS: 10
            volumes:
              - /var/run/docker.sock:/var/run/docker.sock
