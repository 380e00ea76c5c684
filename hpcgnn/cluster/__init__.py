"""Starting Ray, and finding what the machine may use."""
