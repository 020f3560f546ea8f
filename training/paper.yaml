# The paper's recipe, on one GPU with 80 GB or more. But for the objective, these are also the defaults.
objective: paper
rank: 128
num_queries: 64
learning_rate: 5.0e-5
epochs: 1
min_global_batch: 4 # fewer than four GPUs accumulate to reach it
