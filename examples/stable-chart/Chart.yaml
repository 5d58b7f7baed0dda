apiVersion: v2
name: stable-chart
description: Draws a password at every render, as many public charts do
version: 1.0.0
