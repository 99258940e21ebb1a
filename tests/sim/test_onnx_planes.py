import numpy as np
import onnx
import pytest
import torch
from torch import nn

from spikeport.compile.onnx import export_onnx
from spikeport.models.i3d import I3D, Architecture
from spikeport.sim.host import HostNetwork
from spikeport.sim.onnx_graph import OnnxGraph
from spikeport.sim.onnx_planes import as_planes


def check(module, shapes):
    """One network gets each shape in turn. Returns the sizes of the kernels that are left for the first."""
    axes = {"x": {axis: f"axis{axis}" for axis in range(len(shapes[0]))}}
    data = export_onnx(module, {"x": torch.randn(shapes[0])}, ["y"], axes)
    network = HostNetwork(data, "a network")
    for shape in shapes:
        x = torch.randn(shape)
        np.testing.assert_allclose(network({"x": x.numpy()})[0], module(x).detach(), rtol=1e-4, atol=1e-5)
    model = onnx.load_from_string(as_planes(data, OnnxGraph(data, "a network").shapes({"x": shapes[0]})))
    return [len(each.ints) for node in model.graph.node for each in node.attribute if each.name == "kernel_shape"]


@pytest.mark.parametrize("layout", ["compact", "full"])
def test_i3d_runs_wholly_as_planes_and_gives_torchs_logits(layout):
    torch.manual_seed(0)
    network = I3D(3, Architecture(layout=layout, width=0.05))
    for _ in range(20):  # Batch norm learns the scale, so that the logits depend on the frames.
        network(torch.randn(2, 9, 20, 20))
    shapes = [(1, 25, 33, 40), (1, 25, 9, 7), (1, 1, 33, 40), (1, 6, 20, 20), (2, 25, 9, 7), (1, 25, 300, 300)]
    assert set(check(network, shapes)) == {2}


@pytest.mark.parametrize(
    ("layer", "axes"),
    [
        (nn.Conv3d(4, 4, (2, 3, 1), (3, 1, 2), (1, 0, 0)), 2),
        (nn.Conv3d(4, 4, 3, bias=False), 2),
        (nn.Conv3d(4, 4, 1, 2), 2),
        (nn.MaxPool3d(2), 2),
        (nn.MaxPool3d(5, 2, 2), 2),
        (nn.Conv3d(4, 4, 3, dilation=(2, 1, 1)), 3),
        (nn.Conv3d(4, 4, 3, groups=2), 3),
        (nn.Conv3d(4, 4, 1, padding=2), 3),
        (nn.MaxPool3d(2, ceil_mode=True), 3),
        (nn.AvgPool3d(2), 3),
    ],
)
def test_a_layer_that_has_no_plain_2d_form_is_left_as_it_is(layer, axes):
    network = nn.Sequential(nn.Conv3d(2, 4, 3, padding=1), layer, nn.Tanh(), nn.Conv3d(4, 3, 3, padding=1))
    assert check(network, [(1, 2, 7, 9, 5), (1, 2, 5, 5, 6)]) == [2, axes, 2]
