# @package _global_
# mfef_abc with C3k2_Faster in the neck.
defaults:
  - mfef_full
  - override /neck: pan_faster
  - _self_
