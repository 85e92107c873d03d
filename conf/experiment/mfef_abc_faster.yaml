# @package _global_
# A+B+C with C3k2_Faster.
defaults:
  - mfef_full
  - override /neck: pan_faster
  - _self_
