apiVersion: tinkerbell.org/v1alpha1
kind: Workflow
metadata:
  name: install-web-01
spec:
  templateRef: debian
  hardwareRef: web-01
  hardwareMap:
    device_1: 52:54:00:12:34:56
    image-url: http://192.0.2.1/os.raw.gz
    os: trixie
  bootOptions:
    toggleAllowNetboot: true
