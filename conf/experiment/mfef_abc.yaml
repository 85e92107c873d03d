# @package _global_
# A+B with heads on P2 to P4.
defaults:
  - mfef_full
  - override /neck: pan
  - _self_
