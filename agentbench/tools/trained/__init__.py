"""The tools that `train classifier` and `train segmenter` make, for any finding and any modality."""
