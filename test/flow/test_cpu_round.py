"""The kernels that stand in for the default network's graph on a CPU."""

import numpy as np
import pytest

from radflow_ros.flow.cpu.backdrop import Backdrop
from radflow_ros.flow.cpu.measurer import Measurer
from radflow_ros.flow.cpu.round import Round
from radflow_ros.flow.grid import Grid, extent
from radflow_ros.flow.lattice import FIELD, PRODUCTS, TO_CELLS
from radflow_ros.flow.runtime import Model
from radflow_ros.flow.voxel import Voxeliser
from radflow_ros.resources import MODELS
from radflow_ros.simulation.random_scenes import SceneMix, random_clip

MIX = SceneMix(objects=1, still=0, clear=0.5)


@pytest.fixture(scope="module")
def models():
    return [Model(MODELS / "model.onnx", "cpu", whole) for whole in (False, True)]


@pytest.mark.parametrize("clip", [*(random_clip(5, i, MIX) for i in range(4)), random_clip(5, 9, SceneMix(still=1))])
def test_the_kernels_give_what_the_whole_graph_does(models, clip):
    fast, whole = models
    assert isinstance(fast._session, Round)
    inputs = {"voxel": Voxeliser(Grid(), clip.size)(clip.events(), 0, 10**8), "extent": extent(clip.size)}
    measure, prior = Measurer(Grid()).load(*inputs.values()), np.zeros((2, *FIELD), np.float32)
    for _ in range(3):
        found, expected = fast.run(prior=prior, measured_1=measure(prior)), whole.run(prior=prior, **inputs)
        for field, wanted in zip(found, expected, strict=True):
            assert field.shape == wanted.shape
            assert np.abs(field - wanted).mean() < 2e-3 * np.abs(wanted).mean() + 1e-7
        prior = found.motion


def edges(normals, motion):
    """The finest products of a view whose cells are lined up by `motion`, and each see an edge of this angle."""
    products = np.zeros((len(PRODUCTS), *FIELD), np.float32)
    x, y = np.cos(normals), np.sin(normals)
    products[:3], products[7] = (x * x, x * y, y * y), np.isfinite(normals)
    return np.nan_to_num(products), motion.astype(np.float32)


@pytest.mark.parametrize("seed", range(5))
def test_the_backdrop_is_the_cameras_motion_though_each_edge_shows_half_of_it(seed):
    rng = np.random.default_rng(seed)
    y, x = np.indices(FIELD) / np.reshape(FIELD, (2, 1, 1)) - 0.5
    truth = np.array([4 + 1.5 * y, -3 - 1.5 * x])
    normals = np.kron(rng.uniform(0, np.pi, (8, 10)), np.ones((4, 4)))
    across = np.array([np.cos(normals), np.sin(normals)])
    motion = across * (across * truth).sum(axis=0)
    on_object = (np.abs(x - 0.15) < 0.25) & (np.abs(y) < 0.3)  # three tenths of the view
    motion[:, on_object], normals[on_object] = [[-5], [1]], rng.uniform(0, np.pi, on_object.sum())
    field, agreement = Backdrop(Grid())(*edges(normals, motion))
    assert np.linalg.norm(field - truth, axis=0).mean() < 0.15 * 5
    assert agreement[0, on_object].mean() < 0.1 < 0.6 < agreement[0, ~on_object].mean()


def test_an_empty_view_has_a_backdrop_that_is_a_number():
    field, agreement = Backdrop(Grid())(*edges(np.full(FIELD, np.nan), np.zeros((2, *FIELD)) * TO_CELLS))
    assert np.abs(field).max() < 1e-3
    assert np.isfinite(agreement).all()
