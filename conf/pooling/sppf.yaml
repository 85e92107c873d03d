# Fast spatial pyramid pooling (SPPF), as in YOLOv8 and YOLO11.
_target_: openwater.parts.SPPF
