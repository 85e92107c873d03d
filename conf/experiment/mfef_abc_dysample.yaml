# @package _global_
# mfef_abc with C3k2_Faster and DySample in the neck.
defaults:
  - mfef_full
  - override /neck: pan_faster_dysample
  - _self_
