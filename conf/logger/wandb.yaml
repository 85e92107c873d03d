# Weights & Biases: online if you are logged in, and offline otherwise.
project: ${oc.env:WANDB_PROJECT,openwater}
entity: null
mode: auto # online if you are logged in, and offline otherwise
upload_weights: false
