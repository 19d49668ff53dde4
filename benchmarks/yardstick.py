"""A pose network of RTMPose-t's shape (Jiang et al. 2023), with random weights, which take as long as trained ones.

It is the CSPNeXt-tiny backbone and the layers of the head, without the head's attention, on one 256 x 192 crop. Like
RTMPose, it needs a detector to find that crop, which is not counted.
"""

import numpy as np

from chainsdask.networks.graphs import Graph

CROP = (1, 3, 256, 192)
_PARTS = 17


class _Layers:
    def __init__(self):
        self.graph = Graph()
        self.parameters = 0
        self._rng = np.random.default_rng(0)

    def weights(self, *shape):
        self.parameters += np.prod(shape)
        return self._rng.normal(0, np.prod(shape[1:]) ** -0.5, shape).astype(np.float32)

    def plain(self, signal, inputs, outputs, side=1, stride=1, groups=1):
        weights = self.weights(outputs, inputs // groups, side, side)
        return self.graph.node("Conv", signal, weights, pads=[side // 2] * 4, strides=[stride] * 2, group=groups)

    def convolve(self, *given, **options):
        signal = self.plain(*given, **options)
        return self.graph.node("Mul", signal, self.graph.node("Sigmoid", signal))

    def stage(self, signal, inputs, channels, is_last):
        node, half = self.graph.node, channels // 2
        signal = self.convolve(signal, inputs, channels, 3, stride=2)
        if is_last:
            signal = self.convolve(signal, channels, half)
            pooled = [node("MaxPool", signal, kernel_shape=[side] * 2, pads=[side // 2] * 4) for side in (5, 9, 13)]
            signal = self.convolve(node("Concat", signal, *pooled, axis=1), 4 * half, channels)
        main, short = (self.convolve(signal, channels, half) for _ in range(2))
        block = self.convolve(self.convolve(main, half, half, 3), half, half, 5, groups=half)
        signal = node("Concat", node("Add", main, self.convolve(block, half, half)), short, axis=1)
        attention = node("HardSigmoid", self.plain(node("GlobalAveragePool", signal), channels, channels))
        return self.convolve(node("Mul", signal, attention), channels, channels)


def small_pose_network():
    """The function of a `CROP`, and its number of parameters."""
    layers = _Layers()
    node = layers.graph.node
    signal = layers.convolve(layers.graph.input(np.float32, CROP), 3, 12, 3, stride=2)
    signal = layers.convolve(layers.convolve(signal, 12, 12, 3), 12, 24, 3)
    for channels in (48, 96, 192, 384):
        signal = layers.stage(signal, channels // 2, channels, is_last=channels == 384)
    signal = node("Reshape", layers.plain(signal, 384, _PARTS, 7), np.array([_PARTS, 48]))
    for shape in ((48, 256), (256, 1152), (1152, 256), (256, 384 + 512)):
        signal = node("MatMul", signal, layers.weights(*shape))
    return layers.graph.compiled(signal), int(layers.parameters)
