apiToken: ""
serviceAccount:
  roleArn: ""
