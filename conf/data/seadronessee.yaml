# SeaDronesSee v2, or any COCO, YOLO or Pascal VOC data set at data.root.
_target_: openwater.datasets.folder
root: data/seadronessee
limit: null  # images per split, spread evenly over it
classes: null  # rename, merge or drop classes, as {ship:boat,car:null}; dropped objects become ignore regions
single_class: false  # make one class of all that are kept
detection_cap: null  # detections scored per image; null follows the most crowded frame, from 100 up
holdout: 0  # to choose settings without looking at val: score this share of train, from the end of each clip
background:  # folders of unlabelled empty sea to add to a split
  train: null
  val: null
  test: null
folds: null  # cross-validation: pool train and val, and divide them into so many folds by whole clips
fold: 0  # the one that is val, counted from 0

# For a data set with no validation split, or with regroup=true. Folds follow split_seed and group_by.
val_fraction: 0.2
split_seed: 0
regroup: false  # divide train and val anew, so that they share no clip
group_by: auto  # or metadata, folder, name, similarity, image, or a regular expression with a (group)

# Needed only where a message asks for one.
format: null  # coco, yolo, voc, labelme, dota, mot, nwpu or visdrone
labels: null  # the label file or folder to read, or a list of them
images: null  # the folder of images
names: null  # YOLO's or MOT's data.yaml or classes.txt
drawn_on: null  # upright or stored: take sizes from the images, with or without their EXIF rotation
