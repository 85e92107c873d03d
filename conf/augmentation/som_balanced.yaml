# The same, with counts that make the data's own classes about equally frequent.
defaults: [som, _self_]

multiplication:
  copies: null
