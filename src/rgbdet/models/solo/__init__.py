"""SOLOv2 (Wang et al. 2020): each cell of a grid predicts a class and a kernel that makes its mask."""
