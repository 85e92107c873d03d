"""What each picture format needs in order to be read whole or refused. `data.images` is the way in."""
