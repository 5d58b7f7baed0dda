apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
spec:
  selector:
    matchLabels:
      app: {{ .Release.Name }}
  template:
    metadata:
      labels:
        app: {{ .Release.Name }}
      annotations:
        # Helm sees the real password, so the pods restart when it changes.
        checksum/secret: {{ include (print .Template.BasePath "/secret.yaml.tpl") . | sha256sum | quote }}
    spec:
      containers:
        - name: shop
          image: {{ .Values.image | quote }}
          env:
            - name: DATABASE_URL
              valueFrom:
                secretKeyRef:
                  name: {{ .Release.Name }}-db
                  key: url
