_target_: openwater.parts.DBSPPF
