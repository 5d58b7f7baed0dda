apiVersion: v2
name: shop
description: An ordinary chart, whose values refer to Vault
version: 1.0.0
