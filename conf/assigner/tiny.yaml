# @package head.assigner
# A task-aligned assigner that gives even the smallest box candidate anchors.
_target_: openwater.parts.TinyObjectAssigner
