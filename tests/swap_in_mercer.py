"""A pytest plugin that puts our classes in place of `sklearn.svm`'s, for scikit-learn's tests."""

import pytest
import sklearn.svm

import mercer

for _name in "SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM":
    setattr(sklearn.svm, _name, getattr(mercer, _name))

# The start of a test's name, and why it cannot pass. docs/scikit-learn.md gives the reasons.
DIFFERENCES = {
}


@pytest.fixture(params=[42])
def global_random_seed(request):
    return request.param


def pytest_collection_modifyitems(items):
    for item in items:
        for start, reason in DIFFERENCES.items():
            if item.name.startswith(start):
                item.add_marker(pytest.mark.xfail(reason=reason, strict=True))
