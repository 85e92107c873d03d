runs: runs # one run's folder, or any folder above runs and results of `evaluate`
output: null # RUNS/report
metric: AP # for rankings, verdicts and the cost charts: P, R, mAP50, mAP50_95, AP, AP50 or APs
examples: 5 # misses and false alarms in each gallery; 0 leaves the galleries out
