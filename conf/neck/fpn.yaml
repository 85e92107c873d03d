# The feature pyramid network (FPN): a top-down path with lateral connections.
_target_: openwater.parts.FPN
levels: ${model.levels}
family: ${model.family}
extension: subsample # how levels 6 and 7 are made, if model.levels has them
