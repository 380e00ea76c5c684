from hypothesis import strategies as st

from tests.nn.parity import make_graph


@st.composite
def graphs(draw):
    nodes = draw(st.integers(8, 40))
    node = st.integers(0, nodes - 1)
    return make_graph(
        nodes,
        draw(st.lists(st.tuples(node, node), max_size=120)),
        directed=draw(st.booleans()),
        density=draw(st.sampled_from([0.08, 1.0])),
        scale=draw(st.sampled_from([0.01, 1, 30, 1000])),
        seed=draw(st.integers(0, 1000)),
    )
