import pytest
from histories import History, World


@pytest.fixture(scope="module")
def world(tmp_path_factory, weights):
    return World(tmp_path_factory.mktemp("world"), weights)


@pytest.mark.parametrize("seed", [*range(8), 791])  # The last loses the packs while a cell is half replaced.
def test_any_history_ends_in_a_clean_runs_rows_and_shows_no_wrong_count(world, tmp_path, seed):
    assert len(History(world, tmp_path, seed).live()) == 12
