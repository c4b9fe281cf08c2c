"""The tagger's Triton kernels against its numba kernels."""

import numpy as np
import pytest
import torch
from torchcrf import CRF

pytest.importorskip("triton")

from corpusflow.errors import CorpusflowError
from corpusflow.models.bundle import load_bundle
from corpusflow.models.gpu.spans import upload_row_spans
from corpusflow.models.tagger.cpu import viterbi as cpu_viterbi
from corpusflow.models.tagger.cpu.ensemble import CpuEnsemble
from corpusflow.models.tagger.features import NgramVocabulary, extract_features
from corpusflow.models.tagger.gpu import features as gpu_features
from corpusflow.models.tagger.gpu import viterbi as gpu_viterbi
from corpusflow.models.tagger.gpu.crf import compute_crf_loss
from corpusflow.models.tagger.gpu.ensemble import GpuEnsemble
from corpusflow.models.tagger.members import quantise_member
from corpusflow.models.tagger.network import TaggerNetwork
from corpusflow.models.torch_utils import to_device
from tests.harness.gpu import DEVICE, decode_texts, make_random_texts

# The interpreter computes on lanes that the kernels then mask.
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def upload(array):
    return to_device(array, DEVICE)


@pytest.fixture(scope="module")
def ja_arguments():
    """The arguments of the bundled ensemble, with a window that most rows overflow."""
    sections = load_bundle("ja").sections
    return {
        "members": [sections["member-0"], sections["member-1"]],
        "vocabulary": NgramVocabulary(**sections["vocabulary"]),
        "lexicon": sections["labeller"]["slots"],
        "window_size": 20,
    }


@pytest.fixture
def small_arguments():
    """No lexicon, no trigrams, the tag for spaces, and a state that fills no whole tile."""
    torch.manual_seed(0)
    network = TaggerNetwork([(3, 5), (2, 3), (1, 4)], lexicon_feature_count=0, state_size=70, tag_count=5)
    weights = {
        name: np.float32(0.3) * torch.randn_like(value).numpy()
        for name, value in network.state_dict().items()
    }
    vocabulary = NgramVocabulary(
        np.array([ord("n"), ord("雨")]), np.array([ord("雨")]), np.empty(0, np.int64)
    )
    return {
        "members": [quantise_member(weights)],
        "vocabulary": vocabulary,
        "lexicon": None,
        "window_size": 10,
    }


def test_features_equal_those_of_the_cpu(ja_arguments):
    vocabulary, lexicon = ja_arguments["vocabulary"], ja_arguments["lexicon"]
    graphemes, _ = decode_texts([*make_random_texts(0), "インターナショナルスクールのコミュニケーション"])
    char_ids, is_text = upload(graphemes.char_ids), graphemes.char_ids != 0
    expected_ids, expected_features = extract_features(
        graphemes.char_ids, graphemes.scripts, vocabulary, lexicon
    )

    keys, order_offsets = np.concatenate(vocabulary), np.cumsum([0, *map(len, vocabulary)])
    ngram_ids = gpu_features.look_up_ngrams(char_ids, upload(keys), upload(order_offsets))
    np.testing.assert_array_equal(ngram_ids.cpu().numpy().T[is_text], expected_ids[is_text])
    features = gpu_features.compute_lexicon_features(
        char_ids, upload(graphemes.scripts), upload_row_spans(graphemes, DEVICE), upload(lexicon)
    )
    np.testing.assert_array_equal(features.cpu().numpy()[is_text], expected_features[is_text])


@pytest.mark.parametrize(("seed", "tag_count"), [(1, 4), (2, 5)])
def test_viterbi_gives_the_boundaries_of_the_cpu(seed, tag_count):
    graphemes, mask = decode_texts([*make_random_texts(seed), "see 1,234.5 of them"])
    random = np.random.default_rng(seed)
    emissions = random.standard_normal((len(mask), 8)).astype(np.float16)
    transitions = random.standard_normal((tag_count + 1, tag_count + 1), np.float32)
    actual = gpu_viterbi.decode_boundaries(
        *map(upload, (emissions, transitions, mask, graphemes.scripts)), upload_row_spans(graphemes, DEVICE)
    )
    expected = cpu_viterbi.decode_boundaries(
        emissions[:, :tag_count].astype(np.float32),
        transitions,
        mask,
        graphemes.scripts,
        graphemes.row_offsets,
    )
    np.testing.assert_array_equal(actual.cpu(), expected)


@pytest.mark.parametrize("seed", [3, 4])
def test_the_ensemble_gives_the_boundaries_of_the_cpu(ja_arguments, seed):
    graphemes, mask = decode_texts(make_random_texts(seed))
    actual = GpuEnsemble(**ja_arguments, device=DEVICE).predict_boundaries(graphemes, mask)
    np.testing.assert_array_equal(actual, CpuEnsemble(**ja_arguments).predict_boundaries(graphemes, mask))


def test_the_self_test_rejects_kernels_that_differ_from_the_cpu(small_arguments):
    ensemble, reference = GpuEnsemble(**small_arguments, device=DEVICE), CpuEnsemble(**small_arguments)
    ensemble.run_self_test(reference)
    ensemble._members._recurrent_weights.zero_()
    with pytest.raises(CorpusflowError, match="do not give the CPU's results"):
        ensemble.run_self_test(reference)


def test_running_out_of_memory_halves_the_batch(small_arguments, monkeypatch):
    graphemes, mask = decode_texts(["雨の日", "n n", "雨"])
    ensemble = GpuEnsemble(**small_arguments, device=DEVICE)
    expected = ensemble.predict_boundaries(graphemes, mask)
    write_emissions, capacity = ensemble._members.write_emissions, ensemble.batch_graphemes // 4

    def write_emissions_in_little_memory(*arguments):
        if ensemble.batch_graphemes > capacity:
            raise torch.OutOfMemoryError
        write_emissions(*arguments)

    monkeypatch.setattr(ensemble._members, "write_emissions", write_emissions_in_little_memory)
    np.testing.assert_array_equal(ensemble.predict_boundaries(graphemes, mask), expected)
    assert ensemble.batch_graphemes == capacity
    capacity = 0
    with pytest.raises(CorpusflowError, match="too little free memory"):
        ensemble.predict_boundaries(graphemes, mask)


@pytest.mark.parametrize("tag_count", [4, 5])
def test_the_loss_and_its_gradients_equal_those_of_pytorch_crf(tag_count):
    torch.manual_seed(tag_count)
    network, lengths = TaggerNetwork([(1, 1)], 0, 1, tag_count), np.array([17, 6, 2, 1])
    network.crf = CRF(tag_count)
    emissions, tags = (5 * torch.randn(26, tag_count)).requires_grad_(), torch.randint(tag_count, (26,))
    padded = [
        torch.nn.utils.rnn.pad_sequence(values.split(lengths.tolist()))
        for values in (emissions, tags, torch.ones(26, dtype=bool))
    ]
    expected_loss, parameters = -network.crf(*padded), list(network.crf.parameters())
    results = compute_crf_loss(
        emissions.detach().to(DEVICE),
        network.get_transitions().detach().to(DEVICE),
        tags.byte().numpy(),
        lengths,
    )
    loss, d_emissions, d_transitions = (result.cpu() for result in results)
    torch.testing.assert_close(
        [loss, d_emissions, *torch.autograd.grad(network.get_transitions(), parameters, d_transitions)],
        [expected_loss, *torch.autograd.grad(expected_loss, [emissions, *parameters])],
        atol=1e-3,
        rtol=1e-3,
    )
