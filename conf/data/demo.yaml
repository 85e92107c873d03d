# Small generated scenes with large objects, for recipe=demo.
defaults: [synthetic, _self_]

train_images: 240
val_images: 60
width: 160
height: 128
object_scale: 2.0
