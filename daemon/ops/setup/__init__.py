"""Creating a project, and adding probes to it."""
