"""Training PhysicEdit (section 3.3 and appendix B of the paper). `run.train(TrainConfig(...))` is the way in."""
