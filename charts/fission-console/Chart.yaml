apiVersion: v2
name: fission-console
description: A multi-tenant functions API and web console in front of Fission
type: application
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.28.0-0"
