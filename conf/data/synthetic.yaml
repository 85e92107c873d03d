# Generated sea scenes, which need no download.
_target_: openwater.datasets.synthetic
train_images: 256
val_images: 64
width: 640
height: 360
object_scale: 2.0  # 1 gives the sizes, in pixels, that SeaDronesSee's objects have at an input of 640
seed: 0
limit: null  # images per split
classes: null  # rename, merge or drop classes, as {ship:boat,car:null}; dropped objects become ignore regions
single_class: false  # make one class of all that are kept
folds: null  # cross-validation: pool train and val, and divide them into so many folds by whole clips
fold: 0  # the one that is val, counted from 0
