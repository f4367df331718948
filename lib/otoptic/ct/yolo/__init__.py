"""The paper's locator: a YOLO model on axial slices, and the set that trains one."""
