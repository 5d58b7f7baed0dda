tenancy: { mode: projects }
stores:
  awssecrets:
    type: awssecrets
    region: eu-west-1
    roleArn: arn:aws:iam::123456789012:role/purser-{project}
  awsssm:
    type: awsssm
    region: eu-west-1
    roleArn: arn:aws:iam::123456789012:role/purser-{project}
state: { namespace: purser-state }
