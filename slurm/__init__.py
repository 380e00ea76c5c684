"""The batch script, installed as `hpcgnn.slurm`."""
