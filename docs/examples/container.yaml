# Runs a tool from a private registry, such as a firmware update.
apiVersion: ingot/v1
kind: Template
metadata:
  name: container
spec:
  parameters:
    image: { required: true, description: "Such as registry.example/tools/flash:1.2" }
    username: { default: "" }
    password: { default: "", secret: true }
    ca: { default: "", description: The certificate of the registry's authority }
  tasks:
    - name: tool
      actions:
        - name: run
          uses: container
          with:
            image: "{{params.image}}"
            username: "{{params.username}}"
            password: "{{params.password}}"
            ca: "{{params.ca}}"
            volumes: ["/tmp/state:/state"]
