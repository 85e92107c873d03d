"""What drones record of their cameras: each format's reader → readings → `lookup`, which gives poses."""
