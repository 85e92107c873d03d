# @package head.assigner
# The task-aligned assigner of YOLOv8 and YOLO11, which both papers use.
_target_: openwater.parts.TaskAlignedAssigner
