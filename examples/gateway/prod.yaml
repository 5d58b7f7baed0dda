password: ref+vault://kv/red/shop#/password
