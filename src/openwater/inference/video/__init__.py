"""Reading recordings, cameras and streams, past any damage."""
