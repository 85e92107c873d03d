# Every ablation of both papers, without the comparisons of whole detectors.
include:
  - mfef_table3
  - mfef_table4
  - mfef_table5
  - mfef_table8
  - mfef_table9
  - dflm_groups
  - dflm_table1
  - dflm_table2
  - dflm_table3
  - dflm_table4
  - dflm_table5
