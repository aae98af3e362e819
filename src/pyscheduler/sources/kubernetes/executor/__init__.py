"""The process that runs claimed runs as Kubernetes Jobs."""
