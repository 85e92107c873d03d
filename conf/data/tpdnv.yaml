# A reconstruction of MFEF-YOLO's TPDNV from TinyPerson, DIOR and NWPU VHR-10.
_target_: openwater.datasets.tpdnv
root: data/tpdnv  # holds a folder for each source
tinyperson: null  # or name each source's folder, wherever it is
dior: null
nwpu: null
limit: null  # images per split
classes: null  # rename, merge or drop classes, as {ship:boat,car:null}; dropped objects become ignore regions
single_class: false  # make one class of all that are kept
detection_cap: null  # detections scored per image; null follows the most crowded frame

max_object_size: 32  # an object with more area than this squared becomes a region to ignore
source_images: 592  # drawn from those with a small object; null takes them all
views: 4  # of each source image: itself, and the rest augmented
min_scale: 0.5
min_crop: 0.6  # of each side
min_visible: 0.5  # an object that a crop cuts to less becomes a region to ignore
val_fraction: 0.1
test_fraction: 0.2
seed: 0
