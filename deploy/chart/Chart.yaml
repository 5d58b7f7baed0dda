apiVersion: v2
name: purser
description: Purser's settings, state, accounts and watcher, beside Argo CD
version: 0.1.0
appVersion: 0.1.0
