db:
  host: db.prod
