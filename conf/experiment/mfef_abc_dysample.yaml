# @package _global_
# A+B+C with C3k2_Faster and DySample.
defaults:
  - mfef_full
  - override /neck: pan_faster_dysample
  - _self_
