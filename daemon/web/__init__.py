"""The dashboard and the report: what the operations return, as pages that need nothing else."""
