"""Mean and standard deviation of the episode returns in the full D4RL v2 files, from a third party's log."""

RETURNS = {
    "halfcheetah-medium": (4770, 356),
    "halfcheetah-medium-replay": (3093, 1681),
    "halfcheetah-expert": (10656, 442),
    "hopper-medium": (1422, 379),
    "hopper-medium-replay": (467, 511),
    "hopper-expert": (3511, 329),
    "walker2d-medium": (2852, 1095),
    "walker2d-medium-replay": (683, 896),
    "walker2d-expert": (4921, 136),
}
