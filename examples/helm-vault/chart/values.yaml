image: nginx:1.27
db:
  host: db
  username: ref+vault://kv/shop/db#/username
  password: ref+vault://kv/shop/db#/password
