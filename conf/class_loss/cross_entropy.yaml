# @package head.class_loss
# Binary cross-entropy, as in both papers, with optional class weights.
_target_: openwater.parts.CrossEntropyLoss
class_weights: {} # by name, such as {swimmer: 2}; the other classes weigh 1
