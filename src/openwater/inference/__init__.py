"""Using a trained model: prediction, video and export."""
