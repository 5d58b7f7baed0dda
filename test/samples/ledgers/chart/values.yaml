host: db
image: shop:1
users: [ann, bob]
token: ref+generated://token?length=20
