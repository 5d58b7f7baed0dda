apiVersion: v2
name: reporter
version: 1.0.0
