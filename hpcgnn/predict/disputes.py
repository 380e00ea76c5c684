"""Given labels that models which never saw them would not give."""

import numpy as np

from hpcgnn.data.graph import UNLABELLED


def disputed_nodes(labels: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """Nodes whose out-of-fold prediction is another class, held with conviction; surest first.

    The bar is that of confident learning (Northcutt, Jiang and Chuang, 2021): the mean probability
    that the predicted class gets on the nodes that bear its label.
    """
    nodes = np.flatnonzero(labels != UNLABELLED)
    given, probabilities = labels[nodes], probabilities[nodes]
    of_given = probabilities[np.arange(len(nodes)), given]
    classes = probabilities.shape[1]
    bars = np.bincount(given, of_given, classes) / np.bincount(given, minlength=classes).clip(1)
    predicted, of_predicted = probabilities.argmax(axis=1), probabilities.max(axis=1)
    is_disputed = (predicted != given) & (of_predicted >= bars[predicted])
    return nodes[is_disputed][np.argsort((of_given - of_predicted)[is_disputed], kind="stable")]
