import torch
from bitsandbytes.optim import AdamW8bit

from physicedit_diffusers.training.quantization import QueuedAdamW8bit
from tests.simulated_gpu import simulated_gpu
from tests.training.runs import assert_same, open_run


def test_the_8_bit_optimiser_gives_the_weights_of_bitsandbytes():
    def optimise(kind):
        torch.manual_seed(0)
        weights = [torch.randn(size, requires_grad=True) for size in (5000, 7)]  # the small one keeps 32 bits
        optimizer = kind(weights, 0.1, weight_decay=0.01)
        for _ in range(3):
            for weight in weights:
                weight.grad = torch.randn_like(weight)
            optimizer.step()
        return weights

    assert_same(optimise(QueuedAdamW8bit), optimise(AdamW8bit))


def test_a_step_waits_for_the_gpu_a_few_times_and_not_for_each_parameter(configure):
    with simulated_gpu() as gpu:
        run = open_run(configure(precision="fp32", batch_size=1, gradient_checkpointing=0, cache=None))
        trainer = run.trainer
        for step, row in enumerate(run.rows.at([0, 2])):
            gpu.reset()
            trainer.step([trainer.batcher.load(row)], step, 1e-3)
    assert run.config.optimizer_bits == 8
    assert gpu.waits < 20 < 100 < len(trainer.parameters())
