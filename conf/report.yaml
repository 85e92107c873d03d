runs: runs # one run's folder, or any folder above runs and results of `evaluate`
output: null # RUNS/report
metric: AP # for rankings, verdicts and the cost charts: P, R, mAP50, mAP50_95, AP, AP50, APs, R_FA0.1 or R_FA1
columns: null # of the tables of results, such as [AP,AP50,params]; null is the usual ones
percent: true # false writes scores as fractions. CSV always has unrounded fractions
decimals: null # of scores; null is 1 in percent, and 3 in fractions
size_bins: null # edges in original pixels, as [8,16,32], or aitod, tinyperson or coco; null is the runs' own
examples: 5 # misses and false alarms in each gallery; 0 leaves the galleries out
