password: ""
apiToken: ""
regions: []
