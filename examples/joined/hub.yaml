hub:
  config:
    GitHubOAuthenticator:
      client_secret: ref+vault://kv/red/hub#/clientSecret
# The image puller is a hook that holds up each sync until every node has the images.
prePuller:
  hook:
    enabled: false
