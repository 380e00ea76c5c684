"""`hpcgnn status` and `hpcgnn report`."""

from hpcgnn.cli.options import DEFAULT_STORE, Folder


def status(folder: Folder = DEFAULT_STORE) -> None:
    """Show what is done, failed and missing. It works while a launch runs."""
    from hpcgnn import api
    from hpcgnn.cli import views

    views.show_status(api.status(folder))


def report(folder: Folder = DEFAULT_STORE) -> None:
    """Print the tables and save them in DIR/report/."""
    from hpcgnn import api
    from hpcgnn.cli import views

    views.show_report(api.report(folder))
