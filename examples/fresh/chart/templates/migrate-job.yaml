apiVersion: batch/v1
kind: Job
metadata:
  name: migrate-{{ randAlphaNum 8 | lower }}
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: migrate
          image: registry.example/shop:1.0.0
          args: [migrate]
