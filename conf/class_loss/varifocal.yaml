# @package head.class_loss
# The varifocal loss, which plays down easy background and weighs objects by their boxes' quality.
_target_: openwater.parts.VarifocalLoss
alpha: 0.75 # the weight of the background
gamma: 2.0
class_weights: {} # by name, such as {swimmer: 2}; the other classes weigh 1
