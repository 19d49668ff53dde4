"""What every layer shares: records, boxes, poses, errors and the method interface."""
