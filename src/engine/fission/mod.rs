//! Fission on Kubernetes.
