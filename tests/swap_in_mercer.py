"""A pytest plugin that puts our classes in place of `sklearn.svm`'s, for scikit-learn's tests."""

import pytest
import sklearn.svm

import mercer

for _name in "SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM":
    setattr(sklearn.svm, _name, getattr(mercer, _name))

# The start of a test's name, and why it cannot pass. docs/scikit-learn.md gives the reasons.
DIFFERENCES = {
    "test_tweak_params": "private attribute",
    "test_gamma_scale": "private attribute",
    "test_svc_raises_error_internal_representation": "private attribute",
    "test_negative_sample_weights_mask_all_samples": "wording",
    "test_svc_nonfinite_params": "wording",
    "test_libsvm_convergence_warnings": "wording",
    "test_timeout": "wording",
    "test_probability_raises_futurewarning": "deprecation",
    "test_svc_nusvc_probA_probB_deprecated": "deprecation",
    "test_negative_weights_svc_leave_just_one_label": "negative weights are refused",
    "test_negative_weights_svc_leave_two_labels[partial-mask-label-1": "the same",
    "test_negative_weight_equal_coeffs[partial-mask-label-1": "the same",
    "test_svr_errors": "a kernel function of the wrong shape is refused by fit, not by predict",
    "test_n_iter_libsvm[42-4-NuSVC": "a nu whose margin vanishes is refused",
}


@pytest.fixture(params=[42])
def global_random_seed(request):
    return request.param


def pytest_collection_modifyitems(items):
    for item in items:
        for start, reason in DIFFERENCES.items():
            if item.name.startswith(start):
                item.add_marker(pytest.mark.xfail(reason=reason, strict=True))
