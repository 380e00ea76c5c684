import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hpcgnn.data.generate import Recipe, generate
from hpcgnn.data.graph import Graph
from hpcgnn.errors import HpcgnnError


@given(
    st.builds(
        Recipe,
        nodes=st.integers(8, 300),
        degree=st.floats(0, 7),
        features=st.integers(1, 40),
        density=st.sampled_from([0.01, 0.4, 1.0]),
        classes=st.integers(2, 8),
        seed=st.integers(0, 100),
    )
)
def test_any_recipe_gives_a_simple_graph_that_survives_storage(recipe):
    graph = generate(recipe)
    assert graph.features.shape == (recipe.nodes, recipe.features)
    assert set(graph.labels) == set(range(recipe.classes))
    assert (graph.adjacency != graph.adjacency.T).nnz == graph.adjacency.trace() == 0
    assert Graph.from_arrays(graph.to_arrays()).fingerprint() == generate(recipe).fingerprint()


def test_a_graph_has_the_asked_shape(data):
    dataset = data.find("generated:nodes=20000:degree=10:homophily=0.8:density=0.3")
    graph = data.load(dataset)
    targets, sources = graph.adjacency.nonzero()
    assert dataset.origin == "generated"
    assert dataset.size.edges == pytest.approx(200_000, rel=0.03)
    assert dataset.size.nonzeros == pytest.approx(20000 * 200 * 0.3, rel=0.05)
    assert np.mean(graph.labels[targets] == graph.labels[sources]) == pytest.approx(0.84, abs=0.02)
    assert np.bincount(targets).max() > 200


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("generated:node=5", "Did you mean 'nodes'"),
        ("generated:nodes=many", "nodes must be a whole number"),
        ("generated:classes=1", "classes must be at least 2"),
        ("generated:nodes=9000000000", "the limit is"),
        ("coar", "Did you mean 'cora'"),
    ],
)
def test_a_bad_name_is_explained(name, message, data):
    with pytest.raises(HpcgnnError, match=message):
        data.find(name)
