"""SOLOv2 (Wang et al. 2020): each grid cell gives a class and a kernel that makes its mask."""
