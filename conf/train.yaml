defaults:
  - _self_
  - model: yolo11n
  - data: seadronessee
  - recipe: paper # also gives epochs, batch_size and image_size
  - augmentation: paper
  - assigner: null # these three replace the head's own
  - box_loss: null
  - class_loss: null
  - logger: wandb # or several, as in [wandb,tensorboard]
  - callbacks: null # one or several
  - experiment: null

seed: 0
output: runs
weights: null # start from these, and take their architecture unless a model key is given
classes: null # which of the data's classes each class of those weights starts, as {person:swimmer}
trust: [] # modules of your own that those weights may name
size_bins: aitod # for AP by size: edges in original pixels, as [8,16,32], or aitod, tinyperson or coco

working_size: null # a long side: train on crops of image_size from frames of this size, and run at this size
crops: # with a working_size; these take the place of the augmentation's scale and translate
  _target_: openwater.transforms.Crops
  scales: [0.5, 1.25] # of the working size, drawn evenly in the logarithm
  empty: 0.25 # the share of crops that fall anywhere, and not around an object
  rarity: 0.5 # 0 picks every object equally often, and 1 every class
  by_size: false # count each octave of size within a class as a class of its own
  min_visible: 0.5 # an object with less of its box in the crop is ignored
views: # how the model looks at a frame; stored with the weights
  tile: 0 # the side of square tiles, or 0 for the frame in one piece
  overlap: 0.25 # of neighbouring tiles, at least
  whole_frame: false # beside the tiles, the frame shrunk to one tile, for large objects
  flip: false # average with the mirror image
  scales: [1] # average over these shares of the working size
  second_look: false # in place of scales: a cheap first pass, then full resolution only around small candidates
  first_pass: null # its share of the working size; null chooses the smallest that loses nothing in validation
predict_with_second_look: false # tune one for the finished weights, which `predict`, `load` and `export` then use
corruptions: null # also score each finished run under simulated weather and camera faults: all, or some as [fog,glare]

dry_run: false # check every job, estimate hours and disk, and stop
changed_code: ask # or reuse or retrain, for runs that an earlier openwater trained
device: auto # or cpu, cuda:1 or mps
jobs: 1 # at once, spread over the GPUs
workers: auto # loader processes per job
cache_budget_gb: 40
# With auto, a trial on your GPU keeps what is faster and gives the plain step's results.
cuda_graph: auto # or true or false
compile: auto # or true or false
batches_at_once: auto # or the number of an update's batches that share one pass

callbacks: {} # name → a Lightning callback with its _target_

trainer: # other keys of Lightning's Trainer work too
  accelerator: auto
  devices: 1 # more than one trains with DDP
  precision: auto # bf16 where the hardware has it, and fp16 on older GPUs; 32 gives the papers' arithmetic
  check_val_every_n_epoch: 1 # the last epoch is always validated
  limit_train_batches: null # counts updates
  deterministic: null
