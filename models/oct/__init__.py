"""The OCT paper: preprocessing, Swin-T, LayerCAM and the decision on its scores."""
