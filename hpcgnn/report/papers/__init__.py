"""The two papers' own tables and figures, and their published numbers."""
