apiVersion: v1
kind: Secret
metadata:
  name: mailer
stringData:
  password: ?{vaultkv:t-acme/c-lab/mailer/password:ebdeaad3}
