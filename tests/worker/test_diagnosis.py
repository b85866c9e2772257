import io
import json
import zipfile

import numpy as np
import pytest
import safetensors.numpy

from app.worker.regions import locate
from tests.support import HEADERS, RELU, Server, kinds, relu
from tests.worker.test_corpus import lines

CORPUS = {case["name"]: case["request"] for case in lines("kernels.jsonl")}


def each_element(expression, **fields):
    """A relu kernel on a 21 x 55 matrix that stores `expression`, in which `v` is the right value."""
    right = "#define RIGHT(i) (x[i] < 0 ? 0 : x[i])"
    body = (
        f"for (int64_t i = 0; i < n; i++) {{ int r = i / 55, c = i % 55; float v = RIGHT(i); out[i] = {expression}; }}"
    )
    return relu(body, prelude=right, shape=[21, 55], **fields)


@pytest.mark.parametrize(
    ("request_", "words"),
    [
        (each_element("r == 20 ? v + x[i] : v"), "in the last row"),
        (each_element("c >= 48 ? v + x[i] : v"), "the last 7 columns (55 = 6 x 8 + 7"),
        (each_element("c == 9 ? v + x[i] : v"), "in column 9"),
        (each_element("i % 4 == 3 ? v + x[i] : v"), "one in every 4"),
        (each_element("r % 20 == 0 || c % 54 == 0 ? v + x[i] : v"), "the border, 1 wide"),
        (each_element("v * 1.5f"), "scaled by 1.5"),
        (each_element("v + 0.25f"), "off by +0.25"),
        (each_element("-v"), "the sign is flipped"),
        (each_element("RIGHT(i ? i - 1 : 0)"), "shifted by +1 along axis 1"),
        (each_element("RIGHT(i % 21 * 55 + i / 21)"), "transposed"),
        (each_element("v > 6 ? 6 : v"), "only where x is 6"),
        (CORPUS["bias_add/tail_skipped"], "the last 3 elements (1,155 = 144 x 8 + 3"),
        (CORPUS["bias_add/bfloat16_truncates"], "rounded toward zero"),
        (CORPUS["bias_add/cached_answer"], "right in a new process"),
        (CORPUS["inv_grad/int8_wraps"], "wrapped around"),
        (CORPUS["apply_adagrad/loses_sign"], "as if grad had lost its sign"),
        (CORPUS["avgpool_grad/assumes_zeroed"], "what the output held before"),
        (CORPUS["matmul/k_tail_dropped"], "the sum lacks its last term of 1,025"),
        (CORPUS["softmax/sum_misses_last"], "the sum lacks its last term of 1,025"),
        (CORPUS["argmax/last_of_ties"], "another of several equal elements"),
        (relu(f"{RELU} out[-2] = 0;"), "out: write 2 elements before its start"),
        (relu(f"{RELU} volatile float v = x[n];"), "x: read 1 element past its end"),
        (relu(f"{RELU} out[n + 5000] = 0;"), "out: write 5,001 elements past its end"),
        (relu(f"{RELU} x[7] = 0;"), "x: the kernel changed 1 of 1,155 elements of this input, element 7"),
        (relu("abort();"), "SIGABRT"),
        (relu("volatile char deep[1 << 16]; deep[0] = 0; kernel(x, out, n); deep[1] = 0;"), "stack overflow"),
        (relu("void missing(void); missing();"), "it reached missing, which nothing defines"),
        (relu(kernel={"args": ["x", "out"]}), "kernel.args do not fit the source: too few arguments"),
        (relu(kernel={"entry": "other"}), "'other' undeclared"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_the_summary_says_what_is_wrong(server, request_, words):
    result = server.verify(request_)
    assert result["status"] == "failed"
    assert words in result["summary"]


@pytest.mark.parametrize(
    ("name", "words", "fields"),
    [
        ("matmul/tf32", "matches tf32", {"precision": "tf32"}),
        ("matmul/sums_in_half", "as noisy as float16 accumulation", {"precision": "float16"}),
        ("inv_grad/square_overflows_half", "overflow in float16", {"precision": "float16"}),
        ("reduce_max/drops_nan", "a NaN is lost", {"special_values": False}),
    ],
)
def test_a_named_remedy_works(server, name, words, fields):
    result = server.verify(CORPUS[name])
    assert words in result["summary"]
    assert result["findings"][0]["accepted_with"] == fields
    assert server.verify(CORPUS[name] | fields)["passed"]


@pytest.mark.parametrize("name", ["gelu/tanh_form", "layer_norm/sample_variance", "apply_adagrad/stray_epsilon"])
def test_a_real_bug_is_not_offered_a_looser_precision(server, name):
    assert server.verify(CORPUS[name])["findings"][0]["accepted_with"] is None


def test_a_mismatch_lists_its_worst_elements_and_maps_them(server):
    finding = server.verify(each_element("r == 3 && c == 54 ? 77 : v"))["findings"][0]
    (worst,) = finding["worst"]
    assert (worst["index"], worst["got"], worst["bound"]) == ([3, 54], 77, 0)
    assert worst["expected"] == max(worst["inputs"]["x"], 0)
    assert np.argwhere(np.array(finding["error_map"]["cells"])).tolist() == [[3, 31]]


def test_unwritten_and_wrong_elements_far_apart_are_both_found(server):
    unwritten, mismatch = server.verify(relu(f"n -= 5; {RELU} out[7] = -1;", shape=[1_100_000]))["findings"]
    assert (unwritten["kind"], unwritten["count"]) == ("unwritten_output", 5)
    assert (mismatch["count"], mismatch["worst"][0]["index"], mismatch["worst"][0]["got"]) == (1, [7], -1)


def test_a_stride_is_found_among_any_number_of_marks():
    marks = np.zeros(9_000_001, bool)
    marks[1::2] = True
    assert "one in every 2" in locate(marks)
    marks[-1] = True
    assert locate(marks) is None


def test_the_histogram_counts_every_element_against_its_bound(server):
    histogram = server.verify(CORPUS["bias_add/bfloat16_truncates"])["tensors"]["out"]["errors"]["histogram"]
    counts = {each["up_to"]: each["count"] for each in histogram}
    assert sum(counts.values()) == 2 * 9 * 9 * 37
    assert counts[1] > 0 < counts[2]
    assert counts[16] == counts[256] == counts["Infinity"] == 0


def test_a_build_error_has_the_users_line(server):
    result = server.verify(relu(kernel={"source": "\ufeff// one\r\n\r\nint broken(\r\n;\r\n"}))
    assert (kinds(result), result["findings"][0]["line"]) == (["build_error"], 4)
    assert "kernel.c:4" in result["build"]["log"]


def test_output_is_kept_and_capped(server):
    result = server.verify(relu('for (int i = 0; i < 99999; i++) puts("noise"); fputs("last words", stderr); abort();'))
    assert result["stdout"].startswith("noise\n")
    assert len(result["stdout"]) < 17_000
    assert result["stderr"] == "last words"


def test_results_that_vary_within_the_bound_are_a_note(server):
    source = f"""{HEADERS} void kernel(float *x, float *out, int64_t n) {{
      static int turn; float total = 0; turn ^= 1;
      for (int64_t i = 0; i < n; i++) total += x[turn ? i : n - 1 - i];
      *out = total; }}"""
    kernel = {"source": source, "args": ["x", "out", "int64:x.size"]}
    result = server.verify({"op": "reduce_sum", "shape": [5000], "kernel": kernel, "seed": 1})
    assert result["passed"]
    assert "vary" in result["notes"][0]


def test_tolerance_replaces_the_bound(server):
    rough = each_element("v * 1.0001f", special_values=False)
    assert server.verify(rough | {"tolerance": {"rtol": 1e-3, "atol": 0}})["passed"]
    assert server.verify(rough | {"tolerance": {"rtol": 1e-5, "atol": 0}})["status"] == "failed"


@pytest.mark.parametrize(
    "request_",
    [
        {"op": "sigmoid", "shape": [999], "tolerance": {"atol": 2}},
        {"op": "reduce_sum", "shape": [4, 100_000], "precision": "bfloat16"},
    ],
)
def test_a_bound_as_wide_as_the_values_is_inconclusive(server, request_):
    result = server.verify(request_)
    assert (result["status"], result["passed"]) == ("inconclusive", False)


@pytest.mark.parametrize(
    ("body", "kind", "words"),
    [
        ("volatile int big = 2147483647; big += (int)n;", "undefined_behavior", "signed integer overflow"),
        ("volatile float *volatile p = malloc(8); p[2] = 0;", "out_of_bounds", "heap-buffer-overflow"),
        ("volatile float *p = malloc(8); free((void *)p); *p = 0;", "undefined_behavior", "heap-use-after-free"),
        ("volatile float v = x[n];", "out_of_bounds", "x: read 1 element past its end"),
    ],
)
def test_sanitize_reports_the_line(server, body, kind, words):
    request = relu(f"{RELU}\n{body}", sanitize=True)
    finding = server.verify(request)["findings"][0]
    assert (finding["kind"], finding["line"]) == (kind, request["kernel"]["source"].splitlines().index(body) + 1)
    assert words in finding["message"]


@pytest.mark.parametrize("kernel", [{}, {"language": "cpp"}, {"options": ["-fopenmp"]}])
def test_a_clean_kernel_passes_the_sanitizers(server, kernel):
    result = server.verify(relu(f"#pragma omp parallel for\n{RELU}", sanitize=True, kernel=kernel))
    assert result["passed"], result["summary"]
    assert "found nothing" in result["notes"][0]


def download(server, result):
    with zipfile.ZipFile(io.BytesIO(server.get(result["reproducer"]).content)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def test_the_reproducer_holds_the_failing_trial(server):
    result = server.verify(CORPUS["bias_add/bfloat16_truncates"])
    files = download(server, result)
    inputs, expected, actual = (
        safetensors.deserialize(files[f"{each}.safetensors"]) for each in ("inputs", "expected", "actual")
    )
    assert {name: tensor["dtype"] for name, tensor in inputs + actual} == {"x": "BF16", "bias": "BF16", "out": "BF16"}
    worst = result["findings"][0]["worst"][0]
    assert safetensors.numpy.load(files["expected.safetensors"])["out"][*worst["index"]] == worst["expected"]
    assert expected[0][1]["shape"] == result["shape"]
    assert files["kernel.c"].decode() == CORPUS["bias_add/bfloat16_truncates"]["kernel"]["source"]
    assert server.verify(json.loads(files["request.json"]))["findings"] == result["findings"]


def test_a_large_reproducer_holds_the_block_around_the_worst_element(server):
    files = download(server, server.verify(relu(f"{RELU} out[3000000] = -7;", shape=[4_000_000])))
    ((start, stop),) = json.loads(files["trial.json"])["regions"]["out"]
    assert sum(map(len, files.values())) < 17 << 20
    assert start <= 3_000_000 < stop
    assert safetensors.numpy.load(files["actual.safetensors"])["out"][3_000_000 - start] == -7


@pytest.mark.slow
def test_a_replay_is_the_same_bit_for_bit_on_any_number_of_threads(server, tmp_path):
    def evidence(result):
        return {field: result[field] for field in ("status", "summary", "seed", "findings", "tensors", "trials")}

    with Server(tmp_path, "--workers", "1", env={"KVERIFY_THREADS": "5"}) as other:
        for request in ({"op": "softmax", "shape": [700, 1000]}, relu(f"{RELU} out[n / 2] += 1;", shape=[900_000])):
            first = server.verify(request)
            assert evidence(server.post(f"/results/{first['id']}/replay").json()) == evidence(first)
            assert evidence(other.verify(server.get(f"/results/{first['id']}/request").json())) == evidence(first)


@pytest.mark.parametrize(
    "change",
    ["x[n - 1] = -x[n - 1];", "float t = x[0]; x[0] = x[n / 2]; x[n / 2] = t;", "((char *)x)[2 * n + 4] ^= 1;"],
)
def test_the_least_change_to_a_large_input_is_found(server, change):
    result = server.verify(relu(RELU + change, shape=[3_000_000]))
    assert kinds(result) == ["input_modified"]
    assert result["findings"][0]["count"] <= 2


def test_a_kernel_that_clears_its_input_to_match_its_output_is_judged_on_the_real_input(server):
    result = server.verify(relu("for (int64_t i = 0; i < n; i++) out[i] = x[i] = 0;"))
    assert kinds(result) == ["input_modified", "mismatch"]
    assert result["tensors"]["x"]["std"] > 0.5
