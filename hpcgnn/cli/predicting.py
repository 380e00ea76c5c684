"""`hpcgnn predict`."""

from pathlib import Path
from typing import Annotated

import typer

from hpcgnn.cli.options import DEFAULT_STORE, Force, Out
from hpcgnn.errors import HpcgnnError
from hpcgnn.files import user_path


def predict(
    dataset: Annotated[str, typer.Option(metavar="NAME", help="See `hpcgnn data list`.")],
    to: Annotated[Path, typer.Option(metavar="FILE", help="A .csv, .tsv or .parquet file.")],
    out: Out = DEFAULT_STORE,
    seed: Annotated[
        int | None, typer.Option(metavar="N", help="Choose among this seed's results alone.")
    ] = None,
    refit: Annotated[
        bool, typer.Option("--refit", help="Train the choice again on all labels.")
    ] = False,
    probabilities: Annotated[
        bool, typer.Option("--probabilities", help="Add a column p_CLASS for each class.")
    ] = False,
    threshold: Annotated[
        float | None,
        typer.Option(metavar="P", help="Predict the rare class from this probability on."),
    ] = None,
    embeddings: Annotated[
        bool, typer.Option("--embeddings", help="Add the best single network's embeddings.")
    ] = False,
    disputed: Annotated[
        Path | None, typer.Option(metavar="FILE", help="List the given labels that look wrong.")
    ] = None,
    weights: Annotated[
        Path | None,
        typer.Option(metavar="FILE.safetensors", help="Export the best single network's weights."),
    ] = None,
    force: Force = False,
) -> None:
    """Write each node's class, from the best that the results folder holds for the dataset."""
    from hpcgnn import api
    from hpcgnn.cli.progress import showing_progress
    from hpcgnn.predict.files import TABLE_SUFFIXES, WEIGHT_SUFFIXES, check_target

    for path, kinds in (
        (to, TABLE_SUFFIXES),
        (disputed, TABLE_SUFFIXES),
        (weights, WEIGHT_SUFFIXES),
    ):
        if path:
            check_target(user_path(path), kinds, force=force)
    if disputed and user_path(disputed).resolve() == user_path(to).resolve():
        raise HpcgnnError("--to and --disputed name the same file.")
    with showing_progress(announce_runs=False) as display:
        predictor = api.Predictor(
            dataset, out=out, seed=seed, refit=refit, threshold=threshold, on_event=display
        )
        exported = predictor.network.run if weights else None
        display.say(predictor.summary())
        predictions = predictor.predictions(probabilities=probabilities, embeddings=embeddings)
        predictor.save(predictions, to, force=force)
        written = [f"{len(predictions):,} predictions are in {to}"]
        if weights:
            predictor.save_weights(weights, force=force)
            written.append(f"The weights of {exported} are in {weights}")
        if disputed:
            predictor.save(labels := predictor.disputed_labels(), disputed, force=force)
            written.append(f"{len(labels):,} disputed labels are in {disputed}")
    print(*written, sep="\n")
