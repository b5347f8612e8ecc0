# @package _global_
seed: [0, 1, 2, 3, 4]
