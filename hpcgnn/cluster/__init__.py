"""Starting Ray, placing and scheduling runs on its machines, and submitting to Slurm."""
