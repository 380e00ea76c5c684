"""How scores are put in a sentence, wherever hpcgnn shows one."""

import math

from hpcgnn.search.selection import ROUNDING
from hpcgnn.task.metrics import METRICS

NO_BETTER_THAN_GUESSING = "no better than always guessing the commonest class"
GUESS_MARK = "†"


def is_no_better_than_guessing(score: float | None, baseline: float | None) -> bool:
    """Rows from before baselines were stored have none."""
    return score is not None and baseline is not None and score <= baseline + ROUNDING


def describe_scores(objective: str, **parts: tuple[float | None, float | None]) -> str:
    """`val 86.1%, test 85.0% accuracy`, from each part's score and baseline."""
    scores = ", ".join(
        f"{part} undefined" if score is None or math.isnan(score) else f"{part} {score:.1%}"
        for part, (score, _) in parts.items()
    )
    text = f"{scores} {METRICS[objective].title}"
    is_guess = any(is_no_better_than_guessing(*pair) for pair in parts.values())
    return f"{text}, {NO_BETTER_THAN_GUESSING}" if is_guess else text


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def sentence(text: str) -> str:
    return f"{capitalised(text)}."
