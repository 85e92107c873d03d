# Small object multiplication with counts that balance your own classes.
defaults: [som, _self_]

multiplication:
  copies: null
