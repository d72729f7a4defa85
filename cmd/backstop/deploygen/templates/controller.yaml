{{template "deployment" .As "controller"}}
        ports:
        - {name: status, containerPort: 9091}
        resources:
          requests: {cpu: 50m, memory: 64Mi}
          limits: {memory: 512Mi}
