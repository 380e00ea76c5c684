"""Run specs and their ids, and the way from a grid file to a plan."""
