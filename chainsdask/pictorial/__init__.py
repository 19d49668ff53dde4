"""Pictorial structures: the HOG detector, deformable part models, trees of parts and the tracker."""
