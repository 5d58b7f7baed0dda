apiVersion: v1
kind: Secret
metadata:
  name: "{{ .Release.Name }}"
data:
  token: "{{ required `apiToken is required` .Values.apiToken | b64enc }}"
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "{{ .Release.Name }}"
  annotations:
    eks.amazonaws.com/role-arn: "{{ required `roleArn is required` .Values.serviceAccount.roleArn }}"
