"""Teaching a finished model from reviewed detections, without the data that it was made from."""
