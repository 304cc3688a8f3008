import onnx
from support.golden_runs import opened, saved

from tilescope.golden.importer.examples import BUILDERS
from tilescope.onnx_files import mark_as_from_training, training_notes


def test_a_model_from_a_module_in_training_mode_earns_a_note(tmp_path):
    path = saved(BUILDERS["mlp"](), tmp_path, save_as_external_data=True)
    assert not any("training mode" in note for note in opened(path)[1].notes)
    mark_as_from_training(tmp_path / "model.onnx")
    assert "training mode, and is compiled for inference" in opened(path)[1].notes[0]


def test_so_does_a_batch_norm_that_was_exported_for_training():
    model = BUILDERS["mlp"]()
    model.graph.node.append(onnx.helper.make_node("BatchNormalization", [], [], training_mode=1))
    assert "exported in training mode" in training_notes(model)[0]
