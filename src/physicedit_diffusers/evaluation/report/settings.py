"""How each run was made, for a page that gets shared."""

from statistics import median

from ...editing.public_fields import EVALUATION_FIELDS, get_public_name
from ..run import Run


def settings_table(runs: list[Run]) -> dict[str, list[str]]:
    """By name, each run's value. A setting that no run has is left out."""
    described = [_describe(run) for run in runs]
    table = {name: [each[name] for each in described] for name in described[0]}
    return {name: values for name, values in table.items() if any(values)}


def _describe(run: Run) -> dict[str, str]:
    setup, records = run.setup, [record for case in run.cases if (record := run.record(case)) and record.seconds]
    values = setup.model_dump(include=EVALUATION_FIELDS)
    values |= {key: get_public_name(value) for key, value in values.items() if isinstance(value, str)}
    for role, identity in run.manifest.weights.items():
        values[role] = f"{values[role] or ''} ({identity[:8]})"
    values["reuse"] = ", ".join(f"{name}={value}" for name, value in setup.reuse.items())
    values["hardware"] = "; ".join(sorted({str(record.hardware) for record in records}))
    values["median seconds a case"] = records and f"{median(record.seconds or 0 for record in records):.2f}"
    return {key.replace("_", " "): _as_text(value) for key, value in values.items()}


def _as_text(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "" if value in (None, []) else str(value)
