# Efficient-SPPF, as its authors released it.
defaults: [sppf, _self_]

global_context: true
