# @package head.class_loss
# The focal loss, which plays down easy examples, in its form for targets between 0 and 1.
_target_: openwater.parts.FocalLoss
gamma: 2.0
alpha: null # the weight of objects, against 1 − alpha for the background; null weighs both by 1
class_weights: {} # by name, such as {swimmer: 2}; the other classes weigh 1
