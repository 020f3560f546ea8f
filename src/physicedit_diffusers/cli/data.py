"""`physicedit data`."""

from pathlib import Path
from typing import Annotated

import typer

from . import construction

app = typer.Typer(help="Convert or build a PhysicTran38K dataset.", no_args_is_help=True)


@app.command()
def convert(
    release: Annotated[str, typer.Argument(help="The authors' release: a folder, or metazlb/PhysicTran38K.")],
    out_dir: Annotated[Path, typer.Argument(help="Where to write the dataset.", file_okay=False)],
    domain: Annotated[
        list[str] | None,
        typer.Option(help="Only this domain: mechanical, biological, thermal, optical or material. Can be repeated."),
    ] = None,
    limit: Annotated[int | None, typer.Option(help="Only the first N usable clips.", metavar="N", min=1)] = None,
    shrink: construction.Shrink = False,
) -> None:
    """Turn the authors' release into a `datasets` repo with keyframes. A rerun resumes."""
    from ..data import release as conversion
    from ..data.packing import summarize
    from ..editing.public_fields import REPORT_FILE

    report = conversion.convert(release, out_dir, domain or (), limit, shrink)
    print(f"Wrote {out_dir}: {summarize(report)}. {out_dir / REPORT_FILE} lists every clip.")


app.command()(construction.build)
app.command()(construction.camera)
