"""The plans of the launches that filled a store."""

from hpcgnn.plan.record import Plan
from hpcgnn.plan.spec import stable_hash
from hpcgnn.store.layout import Store


def write_plan(store: Store, plan: Plan) -> None:
    """Launching the same grid again changes nothing."""
    content = plan.to_json()
    name = stable_hash(content | {"launched": None})
    if not any(store.read_records("plans", Plan.from_json, name)):
        store.write_record("plans", name, content)


def read_plans(store: Store) -> list[Plan]:
    """Oldest first."""
    return sorted(store.read_records("plans", Plan.from_json), key=lambda plan: plan.launched)
