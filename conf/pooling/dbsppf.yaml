# MFEF-YOLO's dual-branch SPPF.
_target_: openwater.parts.DBSPPF
