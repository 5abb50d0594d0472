"""What the examples share."""

import pytest

from midge import Dense, Model
from midge_desktop.example import Example, Source, run


def test_a_model_is_trained_again_unless_reuse_is_asked_for(tmp_path):
    def labels(reuse, *given):
        example = Example(tmp_path, tmp_path, reuse=reuse)
        return example.trained("m", lambda: Model(1, [Dense(2, "softmax")], list(given))).labels

    assert labels(True, "a", "b") == ["a", "b"]
    assert labels(True, "c", "d") == ["a", "b"]
    assert labels(False, "c", "d") == ["c", "d"]


def test_an_interrupted_training_is_not_kept(tmp_path):
    def interrupt(*_):
        raise KeyboardInterrupt

    example, model = Example(tmp_path, tmp_path), Model(1, [Dense(2, "softmax")])
    with pytest.raises(KeyboardInterrupt):
        example.trained("m", lambda: example.fit(model, [[0], [1]], [0, 1], augment=interrupt))
    assert not list(tmp_path.iterdir())


def test_missing_data_is_a_message(tmp_path, monkeypatch):
    monkeypatch.setattr("sys.argv", ["train.py", f"--data={tmp_path}", f"--output={tmp_path}"])
    with pytest.raises(SystemExit, match="give the folder of pets with --data"):
        run(lambda example: example.data(Source("pets", "cats")))
