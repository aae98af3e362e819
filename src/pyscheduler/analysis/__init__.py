"""Stateless analysis: dependency chains, causes, issues, job status and what-if impact."""
