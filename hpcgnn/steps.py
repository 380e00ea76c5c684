"""Naming the step that is under way, for whoever waits on a large graph."""

import logging

STEPS = logging.getLogger(__name__)
"""The command line shows its records, and so does a program that logs at the level INFO."""
