"""The tables that any store gets. Each maker yields those that a section has the runs for."""
