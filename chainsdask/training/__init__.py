"""What the methods' training shares: splits, augmentation, tuning and score calibration."""
