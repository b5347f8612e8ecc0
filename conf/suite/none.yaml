# @package _global_
# Locomotion, and any task of your own: the algorithms keep the settings in conf/algo.
{}
