"""`physicedit eval`."""

import json
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from ..editing.defaults import GUIDANCE, STEPS
from ..fitting.defaults import RELEASED_CHECKPOINT
from ..terminal import printable
from .options import (
    Attempts,
    Base,
    Checkpoint,
    CriticKeyEnv,
    CriticModel,
    CriticUrl,
    Device,
    Speed,
    WeightName,
    critic_of,
)

app = typer.Typer(help="Run a benchmark, score it and compare runs.", no_args_is_help=True)

Runs = Annotated[list[Path], typer.Argument(help="Folders that `generate` wrote.", metavar="RUN...")]


class Benchmark(StrEnum):
    picabench = "picabench"
    kris = "kris"
    rise = "rise"
    imgedit = "imgedit"
    gedit = "gedit"
    dataset = "dataset"


class PromptLevel(StrEnum):
    superficial = "superficial"
    intermediate = "intermediate"
    explicit = "explicit"


@app.command()
def generate(
    benchmark: Annotated[Benchmark, typer.Argument(help="`dataset` is any dataset in this project's schema.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The run's folder.", file_okay=False)],
    data: Annotated[str | None, typer.Option(help="A folder or a Hub id.", show_default="the official one")] = None,
    split: Annotated[
        str | None, typer.Option(help="For a dataset.", show_default="validation, test or the only one")
    ] = None,
    prompt_level: Annotated[
        PromptLevel | None,
        typer.Option(help="For picabench: superficial (the default), intermediate or explicit.", metavar="LEVEL"),
    ] = None,
    limit: Annotated[int | None, typer.Option(help="Only N cases, from all categories.", metavar="N", min=1)] = None,
    base: Base = None,
    checkpoint: Checkpoint = RELEASED_CHECKPOINT,
    weight_name: WeightName = None,
    plain: Annotated[bool, typer.Option("--plain", help="The backbone alone, with no checkpoint.")] = False,
    reasoning: Annotated[
        bool | None, typer.Option(help="Generate the physics reasoning.", show_default="on, unless --plain")
    ] = None,
    no_queries: Annotated[bool, typer.Option("--no-queries", help="Leave the transition queries out.")] = False,
    recurrent_queries: Annotated[
        bool, typer.Option("--recurrent-queries", help="Feed the heads their own output, as the authors' script does.")
    ] = False,
    wrong_instruction: Annotated[
        bool, typer.Option("--wrong-instruction", help="A control: take each instruction from another category.")
    ] = False,
    wrong_features: Annotated[
        bool, typer.Option("--wrong-features", help="A control: take the queries' features from a similar case.")
    ] = False,
    keep_detail: Annotated[
        bool, typer.Option("--keep-detail", help="Carry each edit back to its photo. Published scores do not.")
    ] = False,
    steps: Annotated[int, typer.Option(help="Denoising steps.")] = STEPS,
    guidance: Annotated[float, typer.Option(help="The guidance scale; 1 turns guidance off.")] = GUIDANCE,
    seed: Annotated[int, typer.Option(help="Each case's noise follows from this and its id.")] = 42,
    speed: Speed = None,
    reuse: Annotated[
        list[str] | None, typer.Option(help="A setting of `fast`. Can be repeated.", metavar="NAME=VALUE")
    ] = None,
    critic: CriticModel = None,
    critic_url: CriticUrl = None,
    critic_key_env: CriticKeyEnv = None,
    attempts: Attempts = None,
    device: Device = None,
) -> None:
    """Edit a benchmark's cases, into the layout that its official scorer reads. A rerun resumes."""
    from ..evaluation.run import Setup
    from ..fitting.files import base_for

    if plain and checkpoint != RELEASED_CHECKPOINT:
        raise ValueError("Give either --plain or --checkpoint.")
    setup = Setup.load(
        None,
        benchmark=benchmark.value,
        data=data,
        split=split,
        prompt_level=prompt_level,
        wrong_instruction=wrong_instruction,
        wrong_features=wrong_features,
        base=base or base_for(checkpoint),
        checkpoint=None if plain else checkpoint,
        weight_name=weight_name,
        reasoning=not plain if reasoning is None else reasoning,
        transition_queries=not (plain or no_queries),
        recurrent_queries=recurrent_queries,
        keep_detail=keep_detail,
        steps=steps,
        guidance=guidance,
        seed=seed,
        speed=speed,
        reuse=dict(setting.partition("=")[::2] for setting in reuse or ()),
    )
    checker = critic_of(critic, critic_url, attempts, critic_key_env)
    from ..evaluation import generation

    outcome = generation.generate(output, setup, limit, device, critic=checker)
    print(f"Made {outcome.made:,} images in {printable(output)}, and found {outcome.found:,} already there.")
    lacks = [
        "{:,} cases {}, and a rerun tries again. {}: {}".format(len(causes), lack, *next(iter(causes.items())))
        for lack, causes in (("have no image", outcome.faults), ("are unchecked", outcome.unchecked))
        if causes
    ]
    if lacks:
        raise ValueError("\n".join(lacks))


@app.command()
def score(
    runs: Runs,
    judge: Annotated[
        str | None, typer.Option(help="For picabench: the chat model that answers its questions.", metavar="MODEL")
    ] = None,
    judge_url: Annotated[
        str | None, typer.Option(help="An OpenAI-compatible endpoint.", show_default="OpenAI's", metavar="URL")
    ] = None,
    judge_config: Annotated[Path | None, typer.Option(help="A YAML file with the judge's settings.")] = None,
    against: Annotated[Path | None, typer.Option(help="Add the PSNR against this run's images.", metavar="RUN")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON line a run, instead of tables.")] = False,
) -> None:
    """Score runs by category, with 95% intervals. Earlier scores and the judge's replies are kept."""
    import rich

    from ..evaluation.run import Run
    from ..evaluation.scoring import score_run
    from ..evaluation.summary import Summary

    asked = None
    if judge or judge_url or judge_config:
        from ..evaluation.judge import Judge
        from ..llm import ChatSettings

        asked = Judge(ChatSettings.load(judge_config, model=judge, base_url=judge_url))
    lacks = []
    for run in [Run(folder) for folder in runs]:
        scores = score_run(run, asked, Run(against) if against else None)
        summary = Summary(run, scores)
        if as_json:
            print(json.dumps(summary.as_json()))
        else:
            rich.print(*summary.tables())
        lacks += [f"{run.folder}: {sentence}" for sentence in scores.shortfalls(with_causes=True)]
    if lacks:
        raise ValueError("\n".join(["The scores are written, but incomplete.", *lacks]))


@app.command()
def report(
    runs: Runs,
    output: Annotated[Path, typer.Option("--output", "-o", help="The page.", dir_okay=False)] = Path("report.html"),
    single_file: Annotated[
        bool, typer.Option("--single-file", help="One file to mail, with the pictures of the most telling cases.")
    ] = False,
    gallery: Annotated[
        int | None, typer.Option(help="A single file with the pictures of this many cases.", metavar="N", min=0)
    ] = None,
) -> None:
    """Write a page that compares runs and shows their cases, with a folder of pictures beside it."""
    from ..evaluation.report.page import write_report
    from ..evaluation.run import Run

    if output.suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"The report is a web page, so {output} must end in .html.")
    page, verdict = write_report([Run(folder) for folder in runs], output, single_file, gallery)
    beside = (
        f" ({output.stat().st_size / 1e6:.1f} MB)" if page.single_file else f", which needs {page.folder} beside it"
    )
    print(printable(f"{verdict}\nWrote {output}{beside}."))
