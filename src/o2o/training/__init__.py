"""The parts of the trainer: members, their data, the learner, the actor and the two phases."""
