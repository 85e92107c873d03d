# SeaDronesSee Object Detection v2, or any other data set that `data.root` points at.
_target_: openwater.datasets.folder
root: data/seadronessee
limit: null  # images per split, spread evenly over it
