"""The CLI's steps for Python. Each raises `HpcgnnError` for a fault that the caller can mend."""

from hpcgnn.api.checks import Finding, doctor
from hpcgnn.api.datasets import fetch_datasets, import_dataset, list_datasets
from hpcgnn.api.exported import apply, export_model
from hpcgnn.api.planning import Launch, plan
from hpcgnn.api.predictions import Predictor, predict
from hpcgnn.api.pyg import to_pyg
from hpcgnn.api.results import Report, Status, export_studies, report, status, tables
from hpcgnn.api.slurm import submission, submit
from hpcgnn.api.training import launch, train
from hpcgnn.cluster.slurm import Allocation
from hpcgnn.errors import HpcgnnError
from hpcgnn.predict.exported import ExportedModel

__all__ = [
    "Allocation",
    "ExportedModel",
    "Finding",
    "HpcgnnError",
    "Launch",
    "Predictor",
    "Report",
    "Status",
    "apply",
    "doctor",
    "export_model",
    "export_studies",
    "fetch_datasets",
    "import_dataset",
    "launch",
    "list_datasets",
    "plan",
    "predict",
    "report",
    "status",
    "submission",
    "submit",
    "tables",
    "to_pyg",
    "train",
]
