"""`hpcgnn predict`, `export-model` and `apply`."""

from pathlib import Path
from typing import Annotated

import typer

from hpcgnn.cli.options import DEFAULT_STORE, Force, Out
from hpcgnn.errors import HpcgnnError
from hpcgnn.files import user_path

Dataset = Annotated[str, typer.Option(metavar="NAME", help="See `hpcgnn data list`.")]
TableFile = Annotated[Path, typer.Option(metavar="FILE", help="A .csv, .tsv or .parquet file.")]
Seed = Annotated[
    int | None, typer.Option(metavar="N", help="Choose among this seed's results alone.")
]
Refit = Annotated[bool, typer.Option("--refit", help="Train the choice again on all labels.")]
Probabilities = Annotated[
    bool, typer.Option("--probabilities", help="Add a column p_CLASS for each class.")
]
Threshold = Annotated[
    float | None, typer.Option(metavar="P", help="Predict the rare class from this probability on.")
]


def predict(
    dataset: Dataset,
    to: TableFile,
    out: Out = DEFAULT_STORE,
    seed: Seed = None,
    refit: Refit = False,
    probabilities: Probabilities = False,
    threshold: Threshold = None,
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
            written.append(
                "The models predict the labels too poorly to tell which of them are wrong."
                if (rate := predictor.noise_rate()) is None
                else f"About {rate:.1%} of the given labels seem wrong."
            )
            written.append(f"{len(labels):,} disputed labels are in {disputed}")
    print(*written, sep="\n")


def export_model(
    dataset: Dataset,
    to: Annotated[Path, typer.Option(metavar="FILE", help="A file such as model.hpcgnn.")],
    out: Out = DEFAULT_STORE,
    seed: Seed = None,
    refit: Refit = False,
    threshold: Threshold = None,
    force: Force = False,
) -> None:
    """Write the model that `predict` uses to one file, with which `apply` scores new tables."""
    from hpcgnn import api
    from hpcgnn.cli.progress import showing_progress

    with showing_progress(announce_runs=False) as display:
        api.export_model(
            dataset,
            to=to,
            out=out,
            seed=seed,
            refit=refit,
            threshold=threshold,
            force=force,
            on_event=display,
        )
    print(f"The model is in {to}")


def apply(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="What `export-model` wrote.")],
    nodes: Annotated[
        Path, typer.Argument(metavar="NODES", help="The nodes, with the columns of the import.")
    ],
    to: TableFile,
    edges: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The edges among all those nodes.")
    ] = None,
    probabilities: Probabilities = False,
    encoding: Annotated[
        str | None, typer.Option(metavar="NAME", help="Of the files, if it is not UTF-8.")
    ] = None,
    decimal: Annotated[
        str | None, typer.Option(metavar="MARK", help="'.' or ',', where it cannot be told.")
    ] = None,
    date_format: Annotated[
        str | None, typer.Option(metavar="FORMAT", help="Of dates, if it is not the import's.")
    ] = None,
    trust_plug_ins: Annotated[
        bool, typer.Option("--trust-plug-ins", help="Import and run the plug-ins that FILE names.")
    ] = False,
    force: Force = False,
) -> None:
    """Write each node's class, from an exported model. It trains nothing and needs no results."""
    from hpcgnn import api
    from hpcgnn.cli.progress import showing_progress

    with showing_progress(announce_runs=False) as display:
        predictions = api.apply(
            file,
            nodes,
            edges=edges,
            to=to,
            probabilities=probabilities,
            encoding=encoding,
            decimal=decimal,
            date_format=date_format,
            trust_plug_ins=trust_plug_ins,
            force=force,
            on_event=display,
        )
    print(f"{len(predictions):,} predictions are in {to}")
