"""Tables that are printed a row at a time, since a suite can take an hour."""


def header(*names: str, labels: int = 1) -> None:
    print()
    row(*names)
    print("|" + "---|" * labels + "--:|" * (len(names) - labels))


def row(*cells: str | float) -> None:
    print("| " + " | ".join(map(_text, cells)) + " |", flush=True)


def _text(cell: str | float) -> str:
    return cell if isinstance(cell, str) else f"{cell:,.{0 if cell >= 100 else 1}f}"
