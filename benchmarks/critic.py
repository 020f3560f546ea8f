"""The critic's loop on the sandbox, beside fresh seeds: python -m benchmarks.critic

The critic is a loopback server that knows the simulator's truth, so this shows the loop, and no real critic.
"""

from random import Random

import numpy as np
import torch
import typer
from tqdm import tqdm

from benchmarks.sandbox_runs import nearest_errors
from physicedit_diffusers import Critic
from physicedit_diffusers.sandbox.model import load_sandbox
from physicedit_diffusers.sandbox.world import series
from tests.chat_server import ChatServer

WRONG = 0.4  # an error ratio past this is a wrong outcome
ATTEMPTS = 3


def error_ratio(picture, clip):
    errors = nearest_errors(clip, picture)
    return errors.inside / errors.inside_if_unchanged


def wrong_reasoning(clip):
    """It states the outcome that is furthest from the truth, of ten random ones."""
    rng, subject = Random(clip.id), clip.scene.subject
    outcomes = [subject.rearranged(rng) for _ in range(10)]
    outcome = max(outcomes, key=lambda state: error_ratio(clip.scene.with_subject(state).draw(), clip))
    return f"{subject.cause} {outcome.describe()}"


def knowing_critic(clip):
    def answer(request):
        if request.schema == "Expectations":
            return {"principles": [{"id": "outcome", "instruction": clip.scene.subject.settled().describe()}]}
        verdict = "contradicted" if error_ratio(request.images[-1], clip) > WRONG else "supported"
        checks = [{"id": "p1", "result": verdict}, {"id": "nothing_else", "result": "unknown"}]
        return {"rule_checks": checks, "reasoning": clip.scene.subject.explain()}

    return answer


def main(scenes: int = 70, steps: int = 10) -> None:
    pipe, ratios, edits = load_sandbox(), {"One edit": [], "Best of three seeds": [], "Three attempts": []}, []
    pipe.set_progress_bar_config(disable=True)
    with ChatServer(None) as server:
        critic = Critic("simulator", server.url, ATTEMPTS)
        for number, clip in enumerate(tqdm(series("critic", scenes), total=scenes)):
            options = {"reasoning": wrong_reasoning(clip) if number % 2 else True, "num_inference_steps": steps}
            generators = [torch.Generator().manual_seed(seed) for seed in range(ATTEMPTS)]
            seeds = pipe(clip.frame(0), [clip.instruction] * ATTEMPTS, generator=generators, **options).images
            server.answer = knowing_critic(clip)
            best = critic.edit(pipe, clip.frame(0), clip.instruction, **options)
            of_seeds = [error_ratio(image, clip) for image in seeds]
            for row, ratio in zip(
                ratios.values(), (of_seeds[0], min(of_seeds), error_ratio(best.image, clip)), strict=True
            ):
                row.append(ratio)
            edits.append(best.review.attempts)
    for (name, row), count in zip(ratios.items(), (scenes, ATTEMPTS * scenes, sum(edits)), strict=True):
        print(f"| {name} | {sum(ratio > WRONG for ratio in row)} wrong | {np.mean(row):.3f} | {count} edits |")
    again = sum(count > 1 for count, ratio in zip(edits, ratios["One edit"], strict=True) if ratio <= WRONG)
    print(f"{again} first edits that were right were made again.")


if __name__ == "__main__":
    typer.run(main)
