clear: false
