# Go on from the authors' checkpoint, with its teacher, under the paper's objective.
start_from: metazlb/PhysicEdit
objective: paper
